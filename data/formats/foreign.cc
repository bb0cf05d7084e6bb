#include "data/formats/foreign.h"

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/match.h>

#include "data/formats/pair_format.h"

namespace oarlock {
namespace {

using namespace std::string_view_literals;

constexpr size_t kNone = std::string_view::npos;

using Starts = std::initializer_list<std::pair<std::string_view, const char*>>;

Status Refuse(const std::string& path, std::string_view kind) {
  return Mistake(path, " is ", kind, ". Oarlock reads delimited text, JSON lines, libsvm, Parquet ",
                 "and TFRecord, and unpacks gzip and zstd");
}

// "1 |user u7 |item i3:0.5", or "1 | a b". A table with pipes has one value between them.
bool IsVowpalWabbit(std::string_view line) {
  const size_t bar = line.find('|');
  if (bar == kNone || line.substr(0, bar).find_first_of(";\t\"") != kNone) return false;
  std::string_view label = line.substr(0, bar);
  if (TakeWord(label).find_first_not_of("0123456789+-.:,") != kNone) return false;
  std::string_view rest = line.substr(bar + 1);
  if (rest.starts_with(' ') && rest.find('|') != kNone) return false;
  const bool is_set_off =
      bar == 0 || line[bar - 1] == ' ' || line.substr(0, bar).find(' ') != kNone;
  rest = rest.substr(0, rest.find('|'));
  return is_set_off && !TakeWord(rest).empty() && !TakeWord(rest).empty();
}

bool IsPythonDict(std::string_view line) {
  return (line.starts_with("{'") || line.starts_with("{u'")) && Trim(line).ends_with('}');
}

bool IsFastText(std::string_view line) { return line.starts_with("__label__"); }

// A header may start with a bracket too, as in "[id],[name]".
bool StartsJson(std::span<const std::string_view> lines) {
  const std::string_view first = Trim(lines[0]);
  if (first == "[" || first == "{" || first.starts_with("[[")) return true;
  if (first.starts_with('[')) return Trim(first.substr(1)).starts_with('{');
  if (!first.starts_with("{\"")) return false;
  // A data frame writes all its rows on one line: column by column, or after their schema.
  const std::string_view after_name = first.substr(std::min(first.find('"', 2), first.size()));
  const bool is_frame = after_name.starts_with("\":{\"0\":") ||
                        first.starts_with("{\"columns\":[") || first.starts_with("{\"schema\":{");
  return first.ends_with('[') || (lines.size() == 1 && is_frame);
}

// The header of a table would not have its commas within one pair of brackets.
bool IsJsonArray(std::string_view line) {
  line = Trim(line);
  return line.starts_with('[') && line.ends_with(']') && line.find(',') < line.find(']') &&
         line.find('\t') == kNone;
}

}  // namespace

Status CheckIsText(std::string_view text, const std::string& path) {
  for (const auto& [magic, kind] : Starts{{"PK\x03\x04"sv, "a zip archive or a workbook"},
                                          {"\xD0\xCF\x11\xE0"sv, "a workbook"},
                                          {"\3757zXZ"sv, "xz-compressed"},
                                          {"BZh91AY"sv, "bzip2-compressed"},
                                          {"\x04\x22\x4D\x18"sv, "LZ4-compressed"},
                                          {"\xFF\x06\0\0sNaPpY"sv, "Snappy-compressed"},
                                          {"7z\xBC\xAF"sv, "a 7z archive"},
                                          {"\x1F\x8B"sv, "compressed twice"},
                                          {"ARROW1\0"sv, "an Arrow file"},
                                          {"FEA1\0"sv, "a Feather file"},
                                          {"Obj\x01"sv, "an Avro file"},
                                          {"PARE\x15"sv, "encrypted Parquet"},
                                          {"SEQ\x06"sv, "a Hadoop sequence file"},
                                          {"SQLite format 3"sv, "an SQLite database"},
                                          {"\x89HDF"sv, "an HDF5 file"},
                                          {"\x93NUMPY"sv, "a NumPy file"},
                                          {"\x80\x04\x95"sv, "a Python pickle"},
                                          {"\x80\x05\x95"sv, "a Python pickle"},
                                          {"%PDF-"sv, "a PDF document"}}) {
    if (text.starts_with(magic)) return Refuse(path, kind);
  }
  if (text.starts_with("ORC") && text.substr(0, 64).find('\0') != kNone)
    return Refuse(path, "an ORC file");
  constexpr size_t kTarMagicOffset = 257;
  if (text.size() > kTarMagicOffset && text.substr(kTarMagicOffset).starts_with("ustar") &&
      text.find('\0') < kTarMagicOffset) {
    return Mistake(path, " is a tar archive; unpack it");
  }
  // Junk further on spoils only its own rows.
  constexpr size_t kCheckedBytes = 12;
  const std::string_view start = text.substr(0, std::min(text.find('\n'), kCheckedBytes));
  if (start.find('\0') == std::string_view::npos) return OkStatus();
  return Mistake(path, " is not text, and at byte 0 it starts as neither Parquet nor TFRecord; if ",
                 "it was one of those, it is damaged");
}

Status CheckIsNoOtherText(std::span<const std::string_view> lines, const std::string& path) {
  const auto first = std::ranges::find_if(lines, [](auto line) { return !line.starts_with('%'); });
  const std::string_view start = first == lines.end() ? "" : Trim(*first);
  for (const auto& [opening, kind] : Starts{{"<?xml", "XML"},
                                            {"<!doctype html", "a web page"},
                                            {"<html", "a web page"},
                                            {"@relation", "in Weka's format, ARFF"},
                                            {"-- mysql dump", "an SQL dump"},
                                            {"create table ", "an SQL dump"},
                                            {"insert into ", "an SQL dump"},
                                            {"version https://git-lfs", "a pointer of Git LFS"}}) {
    if (absl::StartsWithIgnoreCase(AbslView(start), AbslView(opening))) return Refuse(path, kind);
  }
  if (lines[0].starts_with("%%MatrixMarket")) return Refuse(path, "in the Matrix Market format");
  if (StartsJson(lines)) return Refuse(path, "one JSON document, and not an object on each line");
  for (const auto& [fits, kind] : {std::pair{&IsVowpalWabbit, "in Vowpal Wabbit's format"},
                                   {&IsFastText, "in fastText's format"},
                                   {&IsJsonArray, "made of JSON arrays, which name no columns"},
                                   {&IsPythonDict, "made of Python's dicts, which are not JSON"}}) {
    if (fits(lines[0]) && 2 * std::ranges::count_if(lines, fits) > std::ssize(lines))
      return Refuse(path, kind);
  }
  return OkStatus();
}

}  // namespace oarlock
