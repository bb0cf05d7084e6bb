#include "data/layout.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include "data/keys.h"

namespace oarlock {
namespace {

using namespace std::string_view_literals;
using Names = std::vector<std::string>;

constexpr size_t kSampledRecords = 50;

// The file, and where its text starts.
struct TextFile {
  std::unique_ptr<FileReader> reader;
  std::string path;
  int64_t offset = 0;
};

StatusOr<TextFile> OpenText(Storage& storage, const std::string& path) {
  StatusOr<std::unique_ptr<FileReader>> reader = storage.Open(path);
  if (!reader.ok()) return Mistake(Message(reader.status()));
  std::string start(8, '\0');
  OARLOCK_ASSIGN(const size_t count, (*reader)->ReadAt(0, start));
  start.resize(count);
  for (const auto& [magic, kind] : {std::pair{"\x1F\x8B"sv, "gzip-compressed"},
                                    {"\x28\xB5\x2F\xFD"sv, "zstd-compressed"},
                                    {"PAR1\x15"sv, "a Parquet file"},
                                    {"PK\x03\x04"sv, "a zip archive or a workbook"},
                                    {"\xFF\xFE"sv, "UTF-16"},
                                    {"\xFE\xFF"sv, "UTF-16"}}) {
    if (start.starts_with(magic)) {
      return Mistake(path, " is ", kind, "; this version reads only plain UTF-8 text");
    }
  }
  return TextFile{*std::move(reader), path, start.starts_with("\xEF\xBB\xBF") ? 3 : 0};
}

// One of the file's first records, and the place where the next one may start.
struct Sample {
  Names cells;  // Trimmed and case-folded.
  int64_t next_offset;
  int64_t next_line;
};

StatusOr<std::vector<Sample>> ReadSamples(const TextFile& file, Dialect dialect) {
  RecordScanner scanner(file.reader.get(), file.path, dialect, file.offset, 1, size_t{16} << 10);
  CellSplitter splitter(dialect);
  std::vector<Sample> samples;
  while (samples.size() < kSampledRecords) {
    OARLOCK_ASSIGN(const std::optional<Record> record, scanner.Next());
    if (!record) break;
    if (samples.empty() && record->text.find('\n') == std::string_view::npos &&
        Trim(record->text).find('\r') != std::string_view::npos) {
      return Mistake(file.path, " ends its lines with a bare CR; save it with LF or CRLF");
    }
    Names cells;
    if (splitter.Split(record->text)) {
      for (size_t i = 0; i < splitter.size(); ++i) cells.push_back(FoldCase(Trim(splitter[i])));
    }
    samples.push_back({std::move(cells), scanner.offset(),
                       record->line + 1 + std::ranges::count(record->text, '\n')});
  }
  return samples;
}

// One way to read the file. The best has the highest score.
struct Reading {
  Layout layout;
  Names names;
  std::pair<int64_t, int64_t> score = {-1, 0};

  void StartAfter(const Sample& sample) {
    layout.offset = sample.next_offset;
    layout.line = sample.next_line;
  }
};

// The header is the first record that has the most of the `wanted` names; titles may stand above.
void FindHeader(const std::vector<Sample>& samples, const Names& wanted, Reading& reading) {
  for (const Sample& sample : samples) {
    const int64_t found = std::ranges::count_if(wanted, [&](const std::string& name) {
      return std::ranges::count(sample.cells, name) > 0;
    });
    if (found <= reading.score.first) continue;
    reading.score = {found, std::ssize(sample.cells)};
    reading.names = sample.cells;
    reading.StartAfter(sample);
  }
}

// The job names the columns. A file that is only to be scored may lack the label's.
void UseGivenColumns(const std::vector<Sample>& samples, const pb::DataConfig& data, Labels labels,
                     Reading& reading) {
  const auto fitting = [&](const Names& names) {
    return std::ranges::count(samples, names.size(),
                              [](const Sample& s) { return s.cells.size(); });
  };
  reading.names.assign(data.columns().begin(), data.columns().end());
  Names unlabelled = reading.names;
  std::erase(unlabelled, data.label());
  if (labels == Labels::kIgnored && fitting(unlabelled) > fitting(reading.names)) {
    reading.names = unlabelled;
  }
  reading.score = {fitting(reading.names), 0};
  // A title is words with no delimiter. A lone value is more likely a row that was cut.
  for (const Sample& sample : samples) {
    const bool is_title =
        sample.cells.size() == 1 && sample.cells[0].find(' ') != std::string::npos;
    if (!is_title || reading.names.size() == 1 || reading.score.first == 0) break;
    reading.StartAfter(sample);
  }
}

StatusOr<int> PositionOf(const std::string& name, const Names& names, const std::string& path) {
  const auto count = std::ranges::count(names, name);
  if (count == 1) return static_cast<int>(std::ranges::find(names, name) - names.begin());
  if (count > 1) return Mistake(path, " has ", count, " columns named ", Quote(name));
  constexpr size_t kMostListed = 50;
  const auto listed = std::span(names).first(std::min(names.size(), kMostListed));
  const auto quote = [](std::string* text, const std::string& item) { *text += Quote(item); };
  return Mistake(path, " has no column ", Quote(name), "; the nearest is ",
                 Quote(Nearest(name, names)), ". Its columns are ",
                 absl::StrJoin(listed, ", ", quote),
                 listed.size() < names.size() ? " and more" : "",
                 ". For a file with no header, set data.columns");
}

}  // namespace

StatusOr<Layout> FindLayout(Storage& storage, const std::string& path, const pb::DataConfig& data,
                            Labels labels) {
  OARLOCK_ASSIGN(const TextFile file, OpenText(storage, path));
  Names wanted;
  for (const auto& column : data.dense()) wanted.push_back(column.name());
  for (const auto& column : data.sparse()) wanted.push_back(column.name());
  if (labels == Labels::kRequired) wanted.push_back(data.label());

  Reading best;
  for (const char delimiter : data.delimiter().empty() ? ",\t;|" : data.delimiter()) {
    Reading reading{.layout = {{delimiter, data.format() == "csv" && data.quoting()}, file.offset}};
    OARLOCK_ASSIGN(const std::vector<Sample> samples, ReadSamples(file, reading.layout.dialect));
    if (samples.empty()) return reading.layout;
    Reading headed = reading;
    FindHeader(samples, wanted, headed);
    // A header that has every wanted name says more about this file than data.columns does.
    if (data.columns().empty() || headed.score.first == std::ssize(wanted)) {
      reading = std::move(headed);
      reading.score.first += kSampledRecords;
    } else {
      UseGivenColumns(samples, data, labels, reading);
    }
    if (reading.score > best.score) best = std::move(reading);
  }

  Layout& layout = best.layout;
  layout.cells = best.names.size();
  layout.dialect.skips_empty_rows = std::ranges::count(best.names, data.label()) > 0;
  for (int i = 0; i < std::ssize(wanted); ++i) {
    OARLOCK_ASSIGN(const int position, PositionOf(wanted[i], best.names, path));
    if (i < data.dense_size()) {
      layout.dense.push_back(position);
    } else if (i < data.dense_size() + data.sparse_size()) {
      layout.sparse.push_back(position);
    } else {
      layout.label = position;
    }
  }
  return layout;
}

StatusOr<std::string> DetectFormat(Storage& storage, const std::string& path) {
  OARLOCK_ASSIGN(const TextFile file, OpenText(storage, path));
  OARLOCK_ASSIGN(const std::vector<Sample> samples, ReadSamples(file, {'\t', false}));
  if (samples.empty()) return "";
  const size_t cells = CriteoColumns().size();
  const auto is_criteo = [&](const Sample& sample) {
    if (sample.cells.size() != cells) return false;
    const std::string_view label = CanonicalText(sample.cells[0]);
    return label == "0" || label == "1" || label == "-1";
  };
  const auto is_name = [](const std::string& cell) { return absl::ascii_isalpha(cell[0]); };
  const Names& first = samples[0].cells;
  const bool has_header =
      first.size() == cells && std::ranges::all_of(first, is_name) && first != CriteoColumns();
  const bool mostly = 2 * std::ranges::count_if(samples, is_criteo) >= std::ssize(samples);
  return mostly && !has_header ? "criteo" : "csv";
}

std::vector<std::string> CriteoColumns() {
  constexpr int kSparseColumns = 26;
  Names names = {"label"};
  for (int i = 1; i <= kCriteoDenseColumns; ++i) names.push_back(Cat("i", i));
  for (int i = 1; i <= kSparseColumns; ++i) names.push_back(Cat("c", i));
  return names;
}

}  // namespace oarlock
