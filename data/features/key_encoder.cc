#include "data/features/key_encoder.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <numeric>

#include "data/features/id_set.h"
#include "data/formats/columns.h"
#include "data/formats/format.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool IsControl(char c) { return static_cast<unsigned char>(c) < ' ' && (c < '\t' || c > '\r'); }

// Where the comma of "-2,5" is.
size_t DecimalComma(std::string_view text, bool allows_exponent) {
  const size_t exponent = allows_exponent ? text.find_first_of("Ee") : kNone;
  if (exponent != kNone && text.find_first_of("+-", exponent) == exponent + 1)
    text = text.substr(0, exponent);
  const size_t first = text.starts_with('-') ? 1 : 0;
  const size_t comma = text.find_first_not_of("0123456789", first);
  const bool is_number = comma != kNone && comma > first && text[comma] == ',' &&
                         comma + 1 < text.size() &&
                         text.find_first_not_of("0123456789", comma + 1) == kNone;
  return is_number ? comma : kNone;
}

// Cuts the row that starts at key `first` to its feature's length, and records where it ends.
void EndList(const pb::SparseColumn& column, size_t first, SparseValues& out) {
  const auto length = static_cast<int64_t>(out.keys.size() - first);
  if (column.has_max_length() && length > column.max_length()) {
    const auto cut = [&](auto& items) {
      const auto begin =
          items.begin() + first + (column.keep() == pb::KEEP_FIRST ? column.max_length() : 0);
      items.erase(begin, begin + length - column.max_length());
    };
    cut(out.keys);
    if (column.weighted()) cut(out.values);
  }
  if (out.offsets.empty()) {
    if (!IsList(column) && out.keys.size() == first + 1) return;
    out.offsets.resize(first + 1);
    std::iota(out.offsets.begin(), out.offsets.end(), 0);
  }
  out.offsets.push_back(std::ssize(out.keys));
}

std::string TooMany(std::string_view column) {
  return InColumn(column, "it has more than ", Count(kMostValues, "value"));
}

}  // namespace

void SplitAt(std::string_view text, std::string_view split, std::vector<std::string_view>& items,
             bool keeps_empty) {
  for (bool more = !text.empty(); more && items.size() <= kMostValues;) {
    const size_t end = split.size() == 1 ? text.find(split[0]) : text.find(split);
    if (keeps_empty || (end > 0 && !text.empty())) items.push_back(text.substr(0, end));
    more = end != kNone;
    if (more) text.remove_prefix(end + split.size());
  }
}

std::span<const uint64_t> LastKeys(const SparseValues& values) {
  const std::span keys(values.keys);
  return values.offsets.empty() ? keys.last(1) : keys.subspan(values.offsets.rbegin()[1]);
}

KeyEncoder::KeyEncoder(Encoding encoding, const Layout& layout, int key_version)
    : encoding_(layout.DecodesRecords() && encoding == Encoding::kLatin1 ? Encoding::kAuto
                                                                         : encoding),
      decimal_(layout.decimal),
      date_order_(layout.date_order),
      respells_(key_version > 1),
      is_text_(encoding != Encoding::kBytes && layout.is_text_file &&
               !layout.format->traits().has_types),
      is_decoded_(layout.DecodesRecords()) {}

KeyEncoder KeyEncoder::OfDecoded(const pb::DataConfig& data) {
  return {data.encoding() == "bytes" ? Encoding::kBytes : Encoding::kAuto,
          {.date_order = DateOrderOf(data)},
          data.key_version()};
}

std::optional<std::string_view> KeyEncoder::Canonical(std::string_view value, bool as_text) {
  std::optional<std::string_view> text = Decoded(value);
  if (!text || (respells_ && as_text)) return text;
  const bool has_commas =
      respells_ || (decimal_ == Decimal::kComma && encoding_ != Encoding::kBytes);
  if (const size_t comma = has_commas ? DecimalComma(*text, respells_) : kNone; comma != kNone) {
    scratch_.assign(*text)[comma] = '.';
    text = scratch_;
  }
  return CanonicalText(respells_ ? Respell(*text, date_order_, spelling_) : *text);
}

std::optional<std::string_view> KeyEncoder::Decoded(std::string_view value) {
  const bool is_strict = is_text_ && !had_escapes_;
  if (is_strict && std::ranges::any_of(value, IsControl)) return {};
  if (encoding_ == Encoding::kBytes) return Trim(value);
  value = Trim(value);
  if (!IsAscii(value)) {
    if (!ToUnicode(value, is_strict && is_decoded_ ? Encoding::kUtf8 : encoding_, scratch_))
      return {};
    value = scratch_;
  }
  return Trim(value);
}

std::string KeyEncoder::SplitList(const pb::SparseColumn& column, Values values) {
  items_.clear();
  if (respells_ && !column.as_text() && values.size() == 1 && PrintedList::MayBe(Trim(values[0]))) {
    const PrintedList::Result found = printed_.Parse(Trim(values[0]), column.split() == " ");
    if (found == PrintedList::Result::kCut)
      return "the list has ... in place of some values, as NumPy prints a long one";
    if (found == PrintedList::Result::kList) values = printed_.items();
  }
  for (const std::string_view value : values)
    SplitAt(value, column.split(), items_, /*keeps_empty=*/false);
  if (!column.padding().empty()) DropPadding(column);
  return {};
}

void KeyEncoder::DropPadding(const pb::SparseColumn& column) {
  const std::string padding(Canonical(column.padding(), column.as_text()).value_or(""));
  const auto is_padding = [&](std::string_view item) {
    if (item == padding || IsPlainValue(item)) return item == padding;
    const std::optional<std::string_view> text = Canonical(item, column.as_text());
    return text == padding || text == "";
  };
  while (!items_.empty() && is_padding(items_.back())) items_.pop_back();
  items_.erase(items_.begin(), std::ranges::find_if_not(items_, is_padding));
}

std::string KeyEncoder::Append(const pb::SparseColumn& column, uint64_t seed, Values values,
                               SparseValues& out, IdSet* ids) {
  if (IsList(column)) {
    if (std::string reason = SplitList(column, values); !reason.empty())
      return InColumn(SourceOf(column), reason);
    values = items_;
  }
  if (values.size() > kMostValues) return TooMany(SourceOf(column));
  const size_t first = out.keys.size();
  for (const std::string_view value : values) {
    if (std::string reason = AppendValue(column, seed, value, out, ids); !reason.empty())
      return InColumn(SourceOf(column), reason);
  }
  if (out.keys.size() == first) {
    out.keys.push_back(KeyOf(seed, ""));
    if (column.weighted()) out.values.push_back(0);
  }
  EndList(column, first, out);
  return {};
}

std::string KeyEncoder::AppendValue(const pb::SparseColumn& column, uint64_t seed,
                                    std::string_view value, SparseValues& out, IdSet* ids) {
  Number number{Number::kFinite, 1};
  const bool is_plain = !column.weighted() && IsPlainValue(value);
  const size_t mark = !is_plain && (respells_ || column.weighted()) ? value.rfind(kMapMark) : kNone;
  // Elsewhere in a text file, that byte is damage.
  if (mark != kNone && !column.weighted() && IsList(column)) {
    entry_.assign(value)[mark] = ':';
    value = entry_;
  } else if (const size_t colon = !column.weighted() ? kNone
                                  : mark != kNone    ? mark
                                                     : value.rfind(':');
             colon != kNone) {
    number = ParseNumber(value.substr(colon + 1), mark != kNone ? Decimal::kUnknown : decimal_);
    const bool is_missing =
        number.kind == Number::kMissing && (mark != kNone || colon + 1 < value.size());
    if ((number.kind != Number::kFinite && !is_missing) ||
        std::abs(number.value) > std::numeric_limits<float>::max()) {
      return Cat(Quote(value), " does not end in a finite number");
    }
    value = value.substr(0, colon);
  }
  if (!is_plain && respells_ && !column.as_text() && IsRoundedId(Trim(value)))
    return Cat(Quote(value), kRoundedId);
  if (has_other_order_ && !column.as_text() &&
      ParseTime(Trim(value), date_order_).kind == WrittenTime::kAmbiguous)
    return Cat(Quote(value), kAmbiguousDate);
  const std::optional<std::string_view> text =
      is_plain || IsPlainValue(value) ? value : Canonical(value, column.as_text());
  if (!text) return Cat(Quote(value), " is not text; if it is meant so, set data.encoding: bytes");
  if (text->empty()) return {};
  uint64_t& key = out.keys.emplace_back(KeyOf(seed, *text));
  if (ids != nullptr) ids->Add(key, static_cast<uint32_t>(seed), *text);
  if (column.weighted()) out.values.push_back(static_cast<float>(number.value));
  if (!column.raw()) return {};
  const char* const begin = text->data();
  const char* const end = begin + text->size();
  const auto [stop, error] = std::from_chars(begin, end, key);
  if (error == std::errc() && stop == end) return {};
  return Cat("the raw key ", Quote(*text), " is not a whole number from 0 to 2^64-1");
}

std::string KeyEncoder::AppendCross(const pb::SparseColumn& column,
                                    std::span<const std::span<const uint64_t>> members,
                                    SparseValues& out) {
  size_t count = 1;
  for (const auto keys : members) {
    count *= keys.size();
    if (count > kMostValues) return TooMany(column.name());
  }
  const uint64_t seed = FeatureSeed(KeySpaceOf(column));
  const size_t first = out.keys.size();
  combination_.resize(members.size());
  const std::string_view bytes(reinterpret_cast<const char*>(combination_.data()),
                               members.size() * sizeof(uint64_t));
  for (size_t number = 0; number < count; ++number) {
    size_t rest = number;
    for (size_t i = members.size(); i-- > 0; rest /= members[i].size()) {
      combination_[i] = members[i][rest % members[i].size()];
    }
    out.keys.push_back(KeyOf(seed, bytes));
  }
  EndList(column, first, out);
  return {};
}

}  // namespace oarlock
