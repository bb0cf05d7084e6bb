#include "data/formats/csv/sniffer.h"

#include <algorithm>
#include <map>
#include <set>

#include "data/features/keys.h"
#include "data/formats/unicode.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Names = std::vector<std::string>;

constexpr size_t kSampledRecords = 50;

// One of the file's first records, and the place where the next one may start.
struct FirstRecord {
  Names cells;  // As NameKeys.
  int64_t next_offset;
  int64_t next_line;

  size_t filled() const {
    return cells.rend() -
           std::ranges::find_if_not(cells.rbegin(), cells.rend(), &std::string::empty);
  }
  bool Fits(size_t columns) const { return filled() <= columns && columns <= cells.size(); }
};
using FirstRecords = std::vector<FirstRecord>;

FirstRecords ReadFirst(const Head& head, Dialect dialect) {
  RecordCursor cursor = head.Records(dialect);
  CellSplitter splitter(dialect);
  FirstRecords first;
  for (std::optional<Record> record; first.size() < kSampledRecords && (record = cursor.Next());) {
    Names cells;
    const size_t count = splitter.Split(record->text) ? splitter.size() : 0;
    for (size_t i = 0; i < std::min(count, kMostColumns + 1); ++i)
      cells.push_back(NameKey(splitter[i]));
    first.push_back({std::move(cells), cursor.rest().data() - head.text.data(), cursor.line()});
  }
  return first;
}

// One way to read the file. The best has the highest score.
struct Reading {
  Layout layout;
  Names names;
  std::pair<int64_t, int64_t> score = {-1, 0};

  void StartAfter(const FirstRecord& record) {
    layout.offset = record.next_offset;
    layout.line = record.next_line;
  }
};

// The header is the first record that has the most of the `wanted` names; titles may stand above.
void FindHeader(const FirstRecords& first, const Names& wanted, Reading& reading) {
  size_t header = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    const std::set<std::string_view> cells(first[i].cells.begin(), first[i].cells.end());
    const int64_t found = std::ranges::count_if(
        wanted, [&](const std::string& name) { return cells.contains(name); });
    if (found <= reading.score.first) continue;
    reading.score = {found, std::ssize(first[i].cells)};
    header = i;
  }
  reading.names = first[header].cells;
  reading.StartAfter(first[header]);
}

// The job names the columns. A file that is only to be scored may lack the labels'.
void UseGivenColumns(const FirstRecords& first, Names columns, const pb::DataConfig& data,
                     Labels labels, Reading& reading) {
  const auto fitting = [&](const Names& names) {
    const auto has_as_many = [&](const FirstRecord& r) { return r.cells.size() == names.size(); };
    const auto fits = [&](const FirstRecord& r) { return r.Fits(names.size()); };
    return std::pair(std::ranges::count_if(first, has_as_many), std::ranges::count_if(first, fits));
  };
  for (std::string& name : columns) name = NameKey(name);
  Names unlabelled = columns;
  for (const std::string& label : LabelNames(data)) std::erase(unlabelled, NameKey(label));
  const bool has_no_label = labels == Labels::kIgnored && fitting(unlabelled) > fitting(columns);
  reading.names = has_no_label ? unlabelled : columns;
  reading.score = fitting(reading.names);
  // A title is words with no delimiter. A lone value is more likely a row that was cut. To the
  // first release's jobs, whose row numbers must stay, a spreadsheet's padded title is a bad row.
  for (const FirstRecord& record : first) {
    const bool is_alone = (data.has_encoding() ? record.filled() : record.cells.size()) == 1;
    const bool is_title =
        is_alone && (record.cells[0].find(' ') != std::string::npos ||
                     (data.has_encoding() && record.cells[0].starts_with("sep=")));
    if (!is_title || reading.names.size() == 1 || reading.score.second == 0) break;
    reading.StartAfter(record);
  }
}

// The mark that most of the first numbers show. Labels such as 1.0 only break a tie.
Status FindDecimal(const Head& head, const std::string& path, const pb::DataConfig& data,
                   Layout& layout) {
  constexpr int64_t kVotesOfANumber = 1 << 24;
  std::map<int, int64_t> number_cells;  // And their votes.
  const std::vector<InputColumn> columns = InputColumns(data);
  const size_t group_cells = data.has_group() && layout.labels == Labels::kRequired ? 1 : 0;
  for (size_t i = 0; i + group_cells < layout.positions.size(); ++i) {
    const bool is_label = i >= columns.size() && i < columns.size() + LabelCount(data) &&
                          !IsRegression(data, i - columns.size());
    if (i >= columns.size() || (columns[i].is_number() && *columns[i].split() == '\0'))
      number_cells[layout.positions[i]] = is_label ? 1 : kVotesOfANumber;
  }
  RecordCursor cursor(head.text.substr(layout.offset), layout.dialect, layout.line, head.complete);
  CellSplitter cells(layout.dialect);
  std::map<Decimal, int64_t> votes;
  Status open_question;
  while (const std::optional<Record> record = cursor.Next()) {
    if (!cells.Split(record->text) || !layout.Fits(cells)) continue;
    for (const auto& [cell, say] : number_cells) {
      votes[DecimalShownBy(cells[cell])] += say;
      if (!open_question.ok() || cells[cell].find(',') == std::string_view::npos) continue;
      if (ParseNumber(cells[cell], Decimal::kUnknown).kind != Number::kAmbiguous) continue;
      open_question = Mistake(path, ":", record->line, ": ", Quote(cells[cell]), kAmbiguousNumber);
    }
  }
  const int64_t lead = votes[Decimal::kComma] - votes[Decimal::kPoint];
  if (lead != 0) layout.decimal = lead > 0 ? Decimal::kComma : Decimal::kPoint;
  return lead == 0 && data.has_encoding() ? open_question : OkStatus();
}

std::span<const FirstRecord> RowsOf(const FirstRecords& first, const Layout& layout) {
  const auto is_row = [&](const FirstRecord& r) { return r.next_offset > layout.offset; };
  return {std::ranges::find_if(first, is_row), first.end()};
}

// Empty cells at the end of a few rows are more likely the sign of a stray delimiter before them.
void AllowForEmptyColumns(const FirstRecords& first, Reading& reading) {
  Layout& layout = reading.layout;
  layout.cells = layout.least_cells = layout.most_cells = reading.names.size();
  while (layout.least_cells > 0 && reading.names[layout.least_cells - 1].empty())
    --layout.least_cells;
  const std::span rows = RowsOf(first, layout);
  std::map<size_t, size_t> padded;
  for (const FirstRecord& row : rows) {
    if (row.Fits(layout.cells) && 2 * ++padded[row.cells.size()] > rows.size())
      layout.most_cells = row.cells.size();
  }
}

// R writes the rows' numbers as a first column that the header leaves out.
void AllowForRowNames(const FirstRecords& first, Reading& reading) {
  const std::span rows = RowsOf(first, reading.layout);
  const size_t cells = reading.names.size() + 1;
  const auto is_longer = [&](const FirstRecord& r) { return r.cells.size() == cells; };
  const auto is_full = [&](const FirstRecord& r) { return r.filled() == cells; };
  int64_t number = 0;
  const auto is_counted = [&](const FirstRecord& r) { return r.cells[0] == Cat(++number); };
  if (std::ranges::all_of(rows, is_longer) && std::ranges::any_of(rows, is_full) &&
      std::ranges::all_of(rows, is_counted)) {
    reading.names.insert(reading.names.begin(), "");
  }
}

}  // namespace

StatusOr<Layout> FindDelimitedLayout(const Head& head, const std::string& path,
                                     std::string_view format, const pb::DataConfig& data,
                                     Labels labels) {
  Names wanted = WantedColumns(data, labels);
  for (std::string& name : wanted) name = NameKey(name);
  Names columns(data.columns().begin(), data.columns().end());
  if (columns.empty() && format == "criteo") columns = CriteoColumns();

  Reading best;
  for (const char delimiter : data.delimiter().empty() ? ",\t;|" : data.delimiter()) {
    Reading reading{.layout = {.labels = labels,
                               .dialect = {delimiter, format == "csv" && data.quoting()},
                               .offset = static_cast<int64_t>(head.start)}};
    const FirstRecords first = ReadFirst(head, reading.layout.dialect);
    if (first.empty()) return reading.layout;
    Reading headed = reading;
    FindHeader(first, wanted, headed);
    // A header that has every wanted name says more about this file than data.columns does.
    if (columns.empty() || headed.score.first == std::ssize(wanted)) {
      reading = std::move(headed);
      reading.score.first += kSampledRecords;
      AllowForRowNames(first, reading);
    } else {
      UseGivenColumns(first, columns, data, labels, reading);
    }
    AllowForEmptyColumns(first, reading);
    if (reading.score > best.score) best = std::move(reading);
  }

  if (best.names.size() > kMostColumns) {
    return Mistake(path, " has more than ", Count(kMostColumns, "column"));
  }
  Layout& layout = best.layout;

  layout.dialect.skips_empty_rows = std::ranges::count(best.names, NameKey(data.label())) > 0;
  StatusOr<Layout> named = LayoutOfCells(best.names, data, labels);
  if (!named.ok()) {
    return Mistake(path, " has ", Message(named.status()),
                   ". For a file with no header, set data.columns");
  }
  layout.positions = std::move(named->positions);
  layout.decimal = named->decimal;
  OARLOCK_TRY(data.has_decimal() ? OkStatus() : FindDecimal(head, path, data, layout));
  return layout;
}

}  // namespace oarlock
