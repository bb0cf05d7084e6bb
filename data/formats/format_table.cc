#include "data/formats/format_table.h"

#include <algorithm>
#include <array>
#include <vector>

#include "data/formats/criteo/criteo.h"
#include "data/formats/csv/csv.h"
#include "data/formats/foreign.h"
#include "data/formats/jsonl/jsonl.h"
#include "data/formats/libffm/libffm.h"
#include "data/formats/libsvm/libsvm.h"
#include "data/formats/parquet/parquet.h"
#include "data/formats/slots/slots.h"
#include "data/formats/tfrecord/tfrecord.h"

namespace oarlock {
namespace {

// A file is of the first one that recognizes it.
// clang-format off
constexpr std::array kFormats = {
    CriteoFormat,
    CsvFormat,
    JsonLinesFormat,
    LibsvmFormat,
    LibffmFormat,
    SlotsFormat,
    ParquetFormat,
    TfRecordFormat,
};
// clang-format on

template <typename Predicate>
const DataFormat* FirstFormat(Predicate fits) {
  const auto* const found = std::ranges::find_if(kFormats, [&](auto get) { return fits(get()); });
  return found != kFormats.end() ? &(*found)() : nullptr;
}

// Even with no rows, a file of such a name has some bytes.
bool IsNeverEmpty(const std::string& path) {
  const auto ends_so = [&](const DataFormat& format) {
    const std::string& ending = format.traits().file_ending;
    return !ending.empty() && path.ends_with(ending);
  };
  return path.ends_with(".gz") || path.ends_with(".zst") || FirstFormat(ends_so) != nullptr;
}

}  // namespace

std::string FormatNames(std::string_view quote) {
  std::string names;
  for (const auto get : kFormats) {
    if (!names.empty()) names += get == kFormats.back() ? " or " : ", ";
    names += Cat(quote, get().traits().name, quote);
  }
  return names;
}

StatusOr<const DataFormat*> FormatNamed(std::string_view name) {
  const DataFormat* const named =
      FirstFormat([&](const DataFormat& f) { return f.traits().name == name; });
  if (named != nullptr) return named;
  return Mistake("data.format must be ", FormatNames(""), ", not ", Quote(name));
}

const DataFormat& DefaultFormat() { return CsvFormat(); }

const DataFormat* FormatWithMagic(std::string_view start) {
  return FirstFormat([&](const DataFormat& format) { return format.HasMagic(start); });
}

StatusOr<const DataFormat*> BinaryFormat(Input& input, const std::string& path) {
  constexpr size_t kSniffedBytes = 512;
  OARLOCK_ASSIGN(const std::string_view start, input.Peek(kSniffedBytes));
  if (const DataFormat* format = FormatWithMagic(start)) {
    OARLOCK_TRY(input.is_direct() ? OkStatus() : format->CheckCompressible(path));
    return format;
  }
  if (input.is_direct() && start.size() < 4 && IsNeverEmpty(path))
    return Mistake(path, " is cut off at byte ", start.size());
  OARLOCK_TRY(CheckIsText(start, path));
  return nullptr;
}

StatusOr<const DataFormat*> DetectFormat(Input& input, const std::string& path) {
  constexpr size_t kSampledLines = 50;
  OARLOCK_ASSIGN(const DataFormat* format, BinaryFormat(input, path));
  if (format != nullptr) return format;
  OARLOCK_ASSIGN(const Head head, Head::Peek(input, path));
  RecordCursor cursor = head.Records({'\t', false});
  std::vector<std::string_view> lines;
  for (std::optional<Record> record; lines.size() < kSampledLines && (record = cursor.Next());) {
    lines.push_back(record->text);
  }
  if (lines.empty()) return nullptr;
  OARLOCK_TRY(CheckIsNoOtherText(lines, path));
  format = FirstFormat([&](const DataFormat& each) { return each.Recognizes(lines); });
  return format != nullptr ? format : &DefaultFormat();
}

StatusOr<std::string> DetectFormat(Storage& storage, const std::string& path) {
  OARLOCK_ASSIGN(Input input, Input::Open(storage, path));
  OARLOCK_ASSIGN(const DataFormat* format, DetectFormat(input, path));
  return format != nullptr ? format->traits().name : "";
}

}  // namespace oarlock
