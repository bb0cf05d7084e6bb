#include "data/formats/csv/sniffer.h"

#include <algorithm>
#include <map>

#include <absl/container/flat_hash_set.h>

#include "data/formats/columns.h"
#include "data/formats/csv/locale.h"
#include "data/formats/folder_columns.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Names = std::vector<std::string>;
using Rows = std::span<const FirstRow>;

constexpr size_t kSniffedRows = 50;

// The cells up to the last that is not empty.
size_t Filled(const Names& cells) {
  const auto is_empty = [](const std::string& cell) { return NameKey(cell).empty(); };
  return cells.rend() - std::ranges::find_if_not(cells.rbegin(), cells.rend(), is_empty);
}

bool Fits(const FirstRow& row, size_t columns) {
  return Filled(row.cells) <= columns && columns <= row.cells.size();
}

Names KeysOf(Names names) {
  for (std::string& name : names) name = NameKey(name);
  return names;
}

// One way to read the file. The best has the highest score.
struct Reading {
  Layout layout;
  Names names;
  std::pair<int64_t, int64_t> score = {-1, 0};

  void StartAfter(const FirstRow& row) {
    layout.offset = row.next_offset;
    layout.line = row.next_line;
  }
  Rows RowsAmong(Rows first) const {
    const auto is_row = [&](const FirstRow& row) { return row.next_offset > layout.offset; };
    return {std::ranges::find_if(first, is_row), first.end()};
  }
};

// The header is the first record that has the most of the `wanted` keys; titles may stand above.
void FindHeader(Rows first, const Names& wanted, Reading& reading) {
  for (const FirstRow& row : first) {
    absl::flat_hash_set<std::string> keys;
    for (const std::string& cell : row.cells) keys.insert(NameKey(cell));
    const int64_t found =
        std::ranges::count_if(wanted, [&](const std::string& key) { return keys.contains(key); });
    if (found <= reading.score.first) continue;
    reading.score = {found, std::ssize(row.cells)};
    reading.names = row.cells;
    reading.StartAfter(row);
    if (found == std::ssize(wanted)) return;
  }
}

// The file has no header. It may lack the columns that are `optional`, though only all of them.
void UseGivenColumns(Rows first, const Names& columns, const Names& optional, Reading& reading) {
  const auto fitting = [&](const Names& names) {
    const auto has_as_many = [&](const FirstRow& row) { return row.cells.size() == names.size(); };
    const auto fits = [&](const FirstRow& row) { return Fits(row, names.size()); };
    return std::pair(std::ranges::count_if(first, has_as_many), std::ranges::count_if(first, fits));
  };
  Names fewer = KeysOf(columns);
  for (const std::string& name : optional) std::erase(fewer, NameKey(name));
  reading.names = fitting(fewer) > fitting(columns) ? fewer : columns;
  reading.score = fitting(reading.names);
  if (reading.names.size() == 1 || reading.score.second == 0) return;
  // A title is words with no delimiter. A lone value is more likely a row that was cut.
  for (const FirstRow& row : first) {
    if (Filled(row.cells) != 1) break;
    const std::string text = NameKey(row.cells[0]);
    if (text.find(' ') == std::string::npos && !text.starts_with("sep=")) break;
    reading.StartAfter(row);
  }
}

// Empty cells at the end of a few rows are more likely the sign of a stray delimiter before them.
void AllowForEmptyColumns(Rows first, Reading& reading) {
  Layout& layout = reading.layout;
  layout.cells = layout.most_cells = reading.names.size();
  layout.least_cells = Filled(reading.names);
  const Rows rows = reading.RowsAmong(first);
  std::map<size_t, size_t> padded;
  for (const FirstRow& row : rows) {
    if (Fits(row, layout.cells) && 2 * ++padded[row.cells.size()] > rows.size())
      layout.most_cells = row.cells.size();
  }
}

// Its score stays negative if the file has no records.
StatusOr<Reading> BestReading(const Head& head, const std::string& path, const TableHints& hints,
                              const Names& optional) {
  const Names wanted = KeysOf(hints.wanted);
  Reading best;
  for (const Delimiter delimiter : hints.delimiters) {
    Reading reading{.layout = {.dialect = {delimiter, hints.quoting},
                               .offset = static_cast<int64_t>(head.start)}};
    const std::vector<FirstRow> first = FirstRows(head, reading.layout.dialect, kSniffedRows);
    if (first.empty()) return reading;
    Reading headed = reading;
    FindHeader(first, wanted, headed);
    // A header that has every wanted name says more about this file than the given columns do.
    if (hints.columns.empty() || headed.score.first == std::ssize(wanted)) {
      reading = std::move(headed);
      reading.score.first += kSniffedRows;
      if (HasRowNames(reading.names.size(), reading.RowsAmong(first)))
        reading.names.insert(reading.names.begin(), "");
    } else {
      UseGivenColumns(first, hints.columns, optional, reading);
    }
    AllowForEmptyColumns(first, reading);
    if (reading.score > best.score) best = std::move(reading);
  }
  if (best.names.size() <= kMostColumns) return best;
  return Mistake(path, " has more than ", Count(kMostColumns, "column"));
}

// Adds a cell for each wanted column that only the file's folders give.
void AddFolderColumns(const std::string& path, const Names& wanted, Names& keys, Layout& layout) {
  for (FolderColumn& folder : FolderColumnsOf(path)) {
    std::string key = NameKey(folder.name);
    if (std::ranges::count(wanted, key) == 0 || std::ranges::count(keys, key) > 0) continue;
    layout.folder_values[static_cast<int>(keys.size())] = std::move(folder.value);
    keys.push_back(std::move(key));
  }
}

}  // namespace

std::vector<FirstRow> FirstRows(const Head& head, Dialect dialect, size_t most_rows,
                                size_t most_cells) {
  RecordCursor cursor = head.Records(dialect);
  CellSplitter splitter(dialect);
  std::vector<FirstRow> rows;
  for (size_t cells = 0; rows.size() < most_rows && cells < most_cells;) {
    const std::optional<Record> record = cursor.Next();
    if (!record) break;
    FirstRow row{.next_offset = cursor.rest().data() - head.text.data(),
                 .next_line = cursor.line()};
    const size_t size =
        splitter.Split(record->text) ? std::min(splitter.size(), kMostColumns + 1) : 0;
    for (size_t i = 0; i < size; ++i) row.cells.emplace_back(Trim(splitter[i]));
    cells += size;
    rows.push_back(std::move(row));
  }
  return rows;
}

bool HasRowNames(size_t names, Rows rows) {
  int64_t number = 0;
  const auto is_counted = [&](const FirstRow& row) {
    return row.cells.size() == names + 1 && NameKey(row.cells[0]) == Cat(++number);
  };
  const auto is_full = [&](const FirstRow& row) { return Filled(row.cells) == names + 1; };
  return std::ranges::all_of(rows, is_counted) && std::ranges::any_of(rows, is_full);
}

StatusOr<Layout> SniffLayout(FileStart& file, TableHints hints, const pb::DataConfig& data,
                             Labels labels) {
  if (!data.delimiter().empty()) hints.delimiters = {Delimiter(data.delimiter())};
  const Names wanted = hints.wanted = KeysOf(WantedColumns(data, labels));
  for (const FolderColumn& folder : FolderColumnsOf(file.path))
    std::erase(hints.wanted, NameKey(folder.name));
  // With no name to know it by, any row would pass for a header.
  if (hints.wanted.empty()) hints.wanted = wanted;
  OARLOCK_ASSIGN(const Head head, Head::Peek(file.input, file.path));
  // A file that is only to be scored may lack the labels.
  const Names optional = labels == Labels::kIgnored ? LabelNames(data) : Names();
  OARLOCK_ASSIGN(Reading best, BestReading(head, file.path, hints, optional));
  best.layout.labels = labels;
  if (best.score.first < 0) return best.layout;
  Names keys = KeysOf(best.names);
  best.layout.dialect.skips_empty_rows = std::ranges::count(keys, NameKey(LabelNames(data)[0])) > 0;
  AddFolderColumns(file.path, wanted, keys, best.layout);
  StatusOr<Layout> layout = PlaceColumns(keys, data, best.layout);
  if (!layout.ok()) {
    return Mistake(file.path, " has ", Message(layout.status()),
                   ". For a file with no header, set data.columns");
  }
  layout->cells = best.names.size();
  OARLOCK_TRY(FindLocale(head, file.path, data, *layout));
  return layout;
}

StatusOr<Schema> SniffSchema(FileStart& file, const TableHints& hints) {
  OARLOCK_ASSIGN(const Head head, Head::Peek(file.input, file.path));
  OARLOCK_ASSIGN(Reading best, BestReading(head, file.path, hints, {}));
  best.names.resize(best.layout.least_cells);
  return Schema{std::move(best.layout), std::move(best.names)};
}

}  // namespace oarlock
