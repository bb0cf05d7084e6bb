#include "data/features/side_packer.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "data/features/key_encoder.h"
#include "data/formats/number_text.h"
#include "proto/features.h"

namespace oarlock {
namespace {

template <typename Writer>
void Write(std::string& row, size_t bytes, Writer write) {
  const size_t before = row.size();
  row.resize(before + packed::kMostHeaderBytes + bytes);
  row.resize(write(row.data() + before) - row.data());
}

std::string WithDecimalPoints(std::string_view numbers) {
  std::string text(numbers);
  for (size_t i = 1; i + 1 < text.size(); ++i) {
    if (text[i] == ',' && absl::ascii_isdigit(text[i + 1])) text[i] = '.';
  }
  return text;
}

std::string ZoneOf(const WrittenTime& time) {
  if (!time.offset_seconds) return "";
  return UtcText(time).find(' ') == std::string::npos ? " 00:00Z" : "Z";
}

}  // namespace

std::vector<SideColumn> SideColumnsOf(const pb::DataConfig& data, const pb::Join& join) {
  const std::vector<InputColumn> columns = ReadColumns(data);
  std::vector<SideColumn> uses;
  for (const std::string& name : join.take()) {
    SideColumn& use = uses.emplace_back(SideColumn{name});
    for (const InputColumn& column : columns) {
      if (*column.name != join.prefix() + name) continue;
      use.as_number |= column.is_number() && *column.split() == '\0';
      use.as_time |= column.is_time;
      use.as_vector |=
          column.dense != nullptr && SizeOf(*column.dense) > 1 && column.dense->split() != ",";
      use.missing.insert(use.missing.end(), column.missing().begin(), column.missing().end());
    }
  }
  return uses;
}

std::string_view SidePacker::Pack(const Cells& cells, int64_t line) {
  row_.clear();
  for (const SideColumn& use : uses_) {
    const Values values = cells.values(use.cell);
    if (values.size() != 1) {
      Write(row_, 0, [&](char* out) { return packed::WriteListHeader(out, values.size()); });
    }
    for (const std::string_view value : values) {
      const std::string text = Plain(use, Trim(value), line);
      Write(row_, text.size(), [&](char* out) { return packed::WriteValue(out, text); });
    }
  }
  return row_;
}

std::string SidePacker::Plain(const SideColumn& use, std::string_view value, int64_t line) {
  if (use.as_vector && layout_.decimal == Decimal::kComma) return WithDecimalPoints(value);
  if (!use.as_number && !use.as_time) return std::string(value);
  const Number number = ParseNumber(value, layout_.decimal);
  if (number.kind == Number::kMissing || std::ranges::count(use.missing, FoldCase(value)) > 0)
    return std::string(value);
  std::string_view reason =
      number.kind == Number::kAmbiguous ? kAmbiguousNumber : " cannot be read as a number";
  if (use.as_time) {
    const WrittenTime time = ParseTimeOrCount(value, layout_.date_order);
    reason = time.kind == WrittenTime::kAmbiguous ? kAmbiguousDate : " cannot be read as a time";
    if (time.kind == WrittenTime::kTime) return UtcText(time) + ZoneOf(time);
  } else if (number.kind == Number::kFinite || number.kind == Number::kInfinite) {
    // A category may read the column too, so the digits stay where they can.
    const bool is_plain = value.find_first_not_of("0123456789.-") == std::string_view::npos &&
                          ParseNumber(value, Decimal::kUnknown).value == number.value;
    NumberBuffer buffer;
    return std::string(is_plain ? value : NumberText(number.value, buffer));
  }
  if (unread_++ == 0) example_ = Cat(line, ": ", InColumn(use.name, Quote(value), reason));
  return "";
}

}  // namespace oarlock
