#include "data/formats/syntax.h"

#include <algorithm>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "data/features/keys.h"
#include "data/formats/numbers.h"
#include "data/formats/pair_parser.h"
#include "data/formats/records.h"
#include "data/formats/tfrecord/frames.h"

namespace oarlock {
namespace {

using namespace std::string_view_literals;
using Lines = std::vector<std::string_view>;
using Names = std::vector<std::string>;

Status CheckIsText(std::string_view text, const std::string& path) {
  for (const auto& [magic, kind] : {std::pair{"PK\x03\x04"sv, "a zip archive or a workbook"},
                                    {"\xD0\xCF\x11\xE0"sv, "a workbook"},
                                    {"\xFD"
                                     "7zXZ"sv,
                                     "xz-compressed"},
                                    {"BZh91AY"sv, "bzip2-compressed"},
                                    {"\x04\x22\x4D\x18"sv, "LZ4-compressed"},
                                    {"\x1F\x8B"sv, "compressed twice"},
                                    {"ARROW1\0"sv, "an Arrow file"},
                                    {"Obj\x01"sv, "an Avro file"},
                                    {"PARE\x15"sv, "encrypted Parquet"}}) {
    if (text.starts_with(magic)) {
      return Mistake(path, " is ", kind, "; oarlock reads text, Parquet and TFRecord, and unpacks ",
                     "gzip and zstd");
    }
  }
  constexpr size_t kTarMagicOffset = 257;
  if (text.size() > kTarMagicOffset && text.substr(kTarMagicOffset).starts_with("ustar") &&
      text.find('\0') < kTarMagicOffset) {
    return Mistake(path, " is a tar archive; unpack it");
  }
  // Junk further on spoils only its own rows.
  if (text.substr(0, std::min(text.find('\n'), kTfHeaderBytes)).find('\0') ==
      std::string_view::npos)
    return OkStatus();
  return Mistake(path, " is not text, and at byte 0 it starts as neither Parquet nor TFRecord; if ",
                 "it was one of those, it is damaged");
}

bool IsDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

// The format whose pairs the line is made of, or nothing.
std::string_view PairsFormat(std::string_view line) {
  const Names words = absl::StrSplit(AbslView(line.substr(0, line.find(" #"))),
                                     absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
  if (words.empty()) return {};
  const bool has_label = ParseNumber(words[0], Decimal::kPoint).kind == Number::kFinite;
  std::map<size_t, size_t> indexed;  // By their number of parts.
  size_t named = 0;
  for (const std::string& word : std::span(words).subspan(has_label ? 1 : 0)) {
    const Names parts = absl::StrSplit(word, ':');
    if (parts.size() < 2 || parts[0].empty() ||
        parts[0].find_first_of(",;|\"") != std::string::npos)
      return {};
    ++named;
    const bool is_indexed = has_label || IsDigits(parts[0]);
    if (is_indexed && ParseNumber(parts.back(), Decimal::kPoint).kind == Number::kFinite)
      ++indexed[parts.size()];
  }
  if (named == 0) return {};
  if (indexed[2] == named) return "libsvm";
  if (indexed[3] == named) return "libffm";
  return has_label || named < 2 ? "" : "slots";
}

bool IsCriteo(const Lines& lines) {
  const Names columns = CriteoColumns();
  const auto cells = [](std::string_view line) {
    Names all = absl::StrSplit(AbslView(line), '\t');
    for (std::string& cell : all) cell = FoldCase(Trim(cell));
    return all;
  };
  const auto is_row = [&](std::string_view line) {
    const Names row = cells(line);
    const std::string_view label = CanonicalText(row[0]);
    return row.size() == columns.size() && (label == "0" || label == "1" || label == "-1");
  };
  const auto is_name = [](const std::string& cell) { return absl::ascii_isalpha(cell[0]); };
  const Names first = cells(lines[0]);
  const bool has_header =
      first.size() == columns.size() && std::ranges::all_of(first, is_name) && first != columns;
  return 2 * std::ranges::count_if(lines, is_row) >= std::ssize(lines) && !has_header;
}

std::string TextFormat(const Lines& lines) {
  if (IsCriteo(lines)) return "criteo";
  // A table's header shows that it is one, whatever its cells look like.
  std::map<std::string_view, size_t> votes;
  size_t voters = 0;
  for (const std::string_view line : lines) {
    const bool is_bare_label = ParseNumber(line, Decimal::kPoint).kind == Number::kFinite;
    if (is_bare_label || Trim(line).starts_with('#')) continue;
    const std::string_view format = PairsFormat(line);
    if (++voters == 1 && format.empty() && line.find(':') == std::string_view::npos) return "csv";
    ++votes[format];
  }
  for (const auto& [format, count] : votes) {
    if (!format.empty() && 2 * count > voters) return std::string(format);
  }
  return "csv";
}

}  // namespace

StatusOr<Syntax> SyntaxOf(std::string_view format) {
  static const std::map<std::string_view, Syntax> syntaxes = {
      {"csv", Syntax::kDelimited},  {"criteo", Syntax::kDelimited}, {"libsvm", Syntax::kLibsvm},
      {"libffm", Syntax::kLibffm},  {"slots", Syntax::kSlots},      {"tfrecord", Syntax::kTfRecord},
      {"parquet", Syntax::kParquet}};
  if (const auto found = syntaxes.find(format); found != syntaxes.end()) return found->second;
  return Mistake(
      "data.format must be criteo, csv, libsvm, libffm, slots, parquet or tfrecord, not ",
      Quote(format));
}

StatusOr<std::string> BinaryFormat(Input& input, const std::string& path) {
  constexpr size_t kSniffedBytes = 512;
  OARLOCK_ASSIGN(const std::string_view start, input.Peek(kSniffedBytes));
  if (StartsTfRecord(start)) return "tfrecord";
  if (StartsParquet(start)) {
    if (input.is_direct()) return "parquet";
    return Mistake(path, " is a Parquet file inside gzip or zstd; unpack it");
  }
  // Even with no rows, a file of these kinds has some bytes.
  for (const char* ending : {".parquet", ".gz", ".zst"}) {
    if (input.is_direct() && start.size() < 4 && path.ends_with(ending))
      return Mistake(path, " is cut off at byte ", start.size());
  }
  OARLOCK_TRY(CheckIsText(start, path));
  return "";
}

StatusOr<std::string> DetectFormat(Input& input, const std::string& path) {
  constexpr size_t kSampledLines = 50;
  OARLOCK_ASSIGN(std::string binary, BinaryFormat(input, path));
  if (!binary.empty()) return binary;
  OARLOCK_ASSIGN(const Head head, Head::Peek(input, path));
  RecordCursor cursor = head.Records({'\t', false});
  Lines lines;
  for (std::optional<Record> record; lines.size() < kSampledLines && (record = cursor.Next());) {
    lines.push_back(record->text);
  }
  return lines.empty() ? "" : TextFormat(lines);
}

StatusOr<std::string> DetectFormat(Storage& storage, const std::string& path) {
  OARLOCK_ASSIGN(Input input, Input::Open(storage, path));
  return DetectFormat(input, path);
}

std::vector<std::string> CriteoColumns() {
  constexpr int kSparseColumns = 26;
  Names names = {"label"};
  for (int i = 1; i <= kCriteoDenseColumns; ++i) names.push_back(Cat("i", i));
  for (int i = 1; i <= kSparseColumns; ++i) names.push_back(Cat("c", i));
  return names;
}

}  // namespace oarlock
