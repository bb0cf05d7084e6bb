#include "data/files/partitions.h"

#include <fnmatch.h>

#include <algorithm>
#include <optional>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/time/civil_time.h>

#include "base/hash.h"
#include "base/path.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Texts = std::vector<std::string>;

constexpr int64_t kMostEntries = 100'000;
constexpr std::string_view kLate = "+late";
constexpr size_t kNone = std::string::npos;

// With 9 for each digit.
std::string ShapeOf(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c >= '0' && c <= '9'; }, '9');
  return text;
}

Status CheckLength(int64_t steps) {
  if (steps < 0) return Mistake("it ends before it begins");
  return steps < kMostEntries ? OkStatus()
                              : Mistake("it has more than ", Count(kMostEntries, "value"));
}

// Where the digits of a year, a month, a day and perhaps an hour are in `text`. Empty if it has
// other digits.
std::vector<size_t> PlacesOfDigits(const std::string& text) {
  std::vector<size_t> places;
  for (size_t i = 0; i < text.size(); ++i) {
    if (absl::ascii_isdigit(text[i])) places.push_back(i);
  }
  if (places.size() != 8 && places.size() != 10) return {};
  for (size_t i = 1; i < places.size(); ++i) {
    const bool starts_a_part = i >= 4 && i % 2 == 0;
    if (!starts_a_part && places[i] != places[i - 1] + 1) return {};
  }
  const bool is_number = places.size() == text.size();
  return !is_number || text.starts_with("19") || text.starts_with("20") ? places
                                                                        : std::vector<size_t>();
}

// Both ends have their digits at `places`.
StatusOr<Texts> DaysOrHours(const std::string& first, const std::string& last,
                            const std::vector<size_t>& places) {
  const bool has_hours = places.size() > 8;
  std::vector<absl::CivilHour> ends;
  for (const std::string& text : {first, last}) {
    const auto part = [&](size_t digit, size_t size) { return text.substr(places[digit], size); };
    const std::string iso =
        Cat(part(0, 4), "-", part(4, 2), "-", part(6, 2), "T", has_hours ? part(8, 2) : "00");
    if (!absl::ParseCivilTime(iso, &ends.emplace_back()))
      return Mistake(text, " is no ", has_hours ? "hour of a day" : "day");
  }
  const int step = has_hours ? 1 : 24;
  OARLOCK_TRY(CheckLength((ends[1] - ends[0]) / step));
  Texts texts;
  for (absl::CivilHour hour = ends[0]; hour <= ends[1]; hour += step) {
    const std::string digits =
        absl::StrFormat("%04d%02d%02d%02d", hour.year(), hour.month(), hour.day(), hour.hour());
    std::string& text = texts.emplace_back(first);
    for (size_t i = 0; i < places.size(); ++i) text[places[i]] = digits[i];
  }
  return texts;
}

// Other text in braces is part of a name.
bool IsRange(const std::string& first, const std::string& last) {
  return (first + last).find_first_not_of("0123456789-/_.") == kNone ||
         (!PlacesOfDigits(first).empty() && !PlacesOfDigits(last).empty());
}

StatusOr<Texts> ValuesOf(const std::string& first, const std::string& last) {
  const std::vector<size_t> places = PlacesOfDigits(first);
  if (!places.empty() && ShapeOf(first) == ShapeOf(last)) return DaysOrHours(first, last, places);
  uint32_t from = 0;
  uint32_t to = 0;
  if (!absl::SimpleAtoi(first, &from) || !absl::SimpleAtoi(last, &to))
    return Mistake(
        "its ends must be whole numbers, or days or hours written alike, such as "
        "2026-01-31 or 2026-01-31T09");
  OARLOCK_TRY(CheckLength(int64_t{to} - from));
  Texts texts;
  for (int64_t number = from; number <= to; ++number)
    texts.push_back(absl::StrFormat("%0*d", static_cast<int>(first.size()), number));
  return texts;
}

Texts Components(const std::string& path) { return absl::StrSplit(path, '/', absl::SkipEmpty()); }

// So logs/2 counts as a part of logs/*/part-0.
std::string CutToDepthOf(const std::string& other, std::string path) {
  while (std::ranges::count(path, '/') > std::ranges::count(other, '/'))
    path.resize(path.rfind('/'));
  return path;
}

// What is left of `path` after the entry's root. Of logs/*/junk, logs/2 leaves /junk.
std::optional<std::string> AfterRoot(const std::string& path, const std::string& entry) {
  if (Covers(path, entry)) return "";
  const std::string start = CutToDepthOf(RootOf(entry), path);
  if (!Covers(start, RootOf(entry))) return std::nullopt;
  return path.substr(start.size());
}

}  // namespace

StatusOr<Texts> ExpandRanges(const std::string& entry) {
  Texts entries = {""};
  size_t done = 0;
  for (size_t open = entry.find('{'); open != kNone; open = entry.find('{', open + 1)) {
    const size_t close = entry.find_first_of("{}", open + 1);
    const size_t dots = entry.find("..", open);
    if (close == kNone || entry[close] != '}' || dots > close) continue;
    const std::string first = entry.substr(open + 1, dots - open - 1);
    const std::string last = entry.substr(dots + 2, close - dots - 2);
    if (!IsRange(first, last)) continue;
    const StatusOr<Texts> values = ValuesOf(first, last);
    const std::string range = "the range " + entry.substr(open, close + 1 - open);
    OARLOCK_TRY(Annotate(values.status(), range));
    OARLOCK_TRY(Annotate(CheckLength(std::ssize(entries) * std::ssize(*values) - 1), entry));
    for (const std::string& start : std::exchange(entries, {})) {
      for (const std::string& value : *values)
        entries.push_back(Cat(start, entry.substr(done, open - done), value));
    }
    done = close + 1;
  }
  for (std::string& each : entries) each += entry.substr(done);
  return entries;
}

bool Covers(const std::string& entry, const std::string& path) {
  // An entry never has the doubled slash that an S3 key may have.
  if (const size_t scheme = SchemeOf(path).size(); scheme > 0 && path.find("//", scheme) != kNone)
    return Covers(entry, NormalPath(path));
  return path == entry || path.starts_with(entry.ends_with('/') ? entry : entry + "/") ||
         fnmatch(entry.c_str(), path.c_str(), FNM_PATHNAME | FNM_LEADING_DIR) == 0;
}

bool IsExcluded(const pb::DataConfig& data, const std::string& path) {
  return std::ranges::any_of(data.exclude(), [&](const auto& each) { return Covers(each, path); });
}

pb::FileIndex IndexOfExcluded(const pb::DataConfig& data, const pb::DataFile& file) {
  pb::FileIndex index;
  *index.mutable_file() = file;
  const int64_t rows = ShardRows(data, file.rows());
  for (int64_t first = 0; first < file.rows(); first += rows) {
    pb::Shard& shard = *index.add_shards();
    shard.set_first_row(first);
    shard.set_rows(static_cast<int32_t>(std::min(rows, file.rows() - first)));
  }
  return index;
}

Texts PendingEntries(const pb::DataConfig& data, const pb::Manifest& manifest) {
  Texts pending;
  if (!IsByPartition(data)) return pending;
  std::set<std::string> met;
  for (const pb::DataPartition& partition : manifest.data_partitions())
    met.insert(partition.entry());
  for (const std::string& entry : data.train()) {
    if (met.insert(entry).second && !IsExcluded(data, entry)) pending.push_back(entry);
  }
  return pending;
}

std::string PartitionName(const pb::Manifest& manifest, const std::string& entry, bool is_late) {
  std::vector<const pb::DataPartition*> begun;
  for (const auto* list : {&manifest.parent().partitions(), &manifest.data_partitions()}) {
    for (const pb::DataPartition& partition : *list) {
      if (partition.entry() == entry) begun.push_back(&partition);
    }
  }
  if (is_late && !begun.empty())
    return Cat(begun[0]->name(), kLate, begun.size() > 1 ? Cat(begun.size()) : "");
  const Texts own = Components(entry);
  // The folders and names that all other entries have too, from the start and from the end.
  auto begin = std::ssize(own);
  auto shared_at_end = std::ssize(own);
  const auto compare = [&](const std::string& path) {
    const Texts other = Components(path);
    begin = std::min(begin, std::ranges::mismatch(own, other).in1 - own.begin());
    shared_at_end = std::min(
        shared_at_end,
        std::mismatch(own.rbegin(), own.rend(), other.rbegin(), other.rend()).first - own.rbegin());
  };
  const auto& entries = manifest.job().data().train();
  for (const std::string& other : {*entries.begin(), *entries.rbegin()}) compare(other);
  for (const auto* earlier : {&manifest.parent().partitions(), &manifest.data_partitions()}) {
    if (!earlier->empty()) compare(earlier->rbegin()->entry());
  }
  const auto end = std::ssize(own) - shared_at_end;
  if (begin < end) return absl::StrJoin(own.begin() + begin, own.begin() + end, "/");
  const auto plain = std::find_if(own.rbegin(), own.rend(), [](const std::string& name) {
    return name.find_first_of("*?[") == kNone;
  });
  return plain == own.rend() ? entry : *plain;
}

bool IsAccepted(const pb::DataConfig& data, const pb::DataPartition& partition,
                std::string_view what) {
  const std::string& name = partition.name();
  const std::string own = partition.is_late() ? name.substr(0, name.rfind(kLate)) : name;
  return std::ranges::any_of(data.accept(), [&](std::string text) {
    if (!text.ends_with(what)) return false;
    text.resize(text.size() - what.size());
    // A file's endings may be left out, as in DIR@PARTITION.
    return text == name || text == own || own.starts_with(text + ".") ||
           text == partition.entry() || partition.entry().ends_with("/" + text);
  });
}

std::string RootOf(const std::string& entry) {
  const size_t wild = entry.find_first_of("*?[");
  return entry.substr(0, wild == kNone ? entry.find_last_not_of('/') + 1 : entry.rfind('/', wild));
}

bool Reaches(const std::string& path, const std::string& entry) {
  const std::optional<std::string> rest = AfterRoot(path, entry);
  if (!rest) return false;
  const std::string part = RootOf(entry) + *rest;
  return Covers(CutToDepthOf(part, entry), part);
}

void LeaveOut(const std::string& path, pb::DataPartition& partition) {
  const std::optional<std::string> rest = AfterRoot(path, partition.entry());
  if (rest && std::ranges::count(partition.left_out(), *rest) == 0) partition.add_left_out(*rest);
}

pb::TrainedFile RecordOf(const std::string& entry, const pb::DataFile& file) {
  pb::TrainedFile record;
  const std::string& path = file.path();
  record.set_name(Hash64(path.substr(std::min(RootOf(entry).size(), path.size()))));
  record.set_stamp(Hash64(file.stamp()));
  record.set_fingerprint(file.fingerprint());
  record.set_rows(file.rows());
  return record;
}

uint64_t WithFile(uint64_t fingerprint, const pb::DataFile& file) {
  return Hash64(Cat(file.fingerprint()), fingerprint);
}

}  // namespace oarlock
