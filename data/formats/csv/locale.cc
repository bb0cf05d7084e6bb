#include "data/formats/csv/locale.h"

#include <map>
#include <set>

#include "data/formats/columns.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr int64_t kVotesOfANumber = 1 << 24;

// By cell. A label such as 1.0 only breaks a tie.
std::map<int, int64_t> VotesOfCells(const pb::DataConfig& data, const Layout& layout) {
  std::map<int, int64_t> votes;
  auto cell = layout.positions.begin();
  const auto add = [&](int64_t count) {
    if (count > 0 && std::cmp_less(*cell, layout.cells))
      votes[*cell] = std::max(votes[*cell], count);
    ++cell;
  };
  for (const InputColumn& column : InputColumns(data))
    add(column.is_number() && *column.split() == '\0' ? kVotesOfANumber : 0);
  if (layout.labels == Labels::kIgnored) return votes;
  for (int label = 0; label < LabelCount(data); ++label)
    add(IsRegression(data, label) ? kVotesOfANumber : 1);
  if (data.has_weight()) add(kVotesOfANumber);
  return votes;
}

template <typename Visit>
void ForEachRow(const Head& head, const Layout& layout, Visit visit) {
  RecordCursor cursor(head.text.substr(layout.offset), layout.dialect, layout.line, head.complete);
  CellSplitter cells(layout.dialect);
  while (const std::optional<Record> record = cursor.Next()) {
    if (cells.Split(record->text) && layout.Fits(cells)) visit(cells, record->line);
  }
}

Status FindDecimal(const Head& head, const std::string& path, const pb::DataConfig& data,
                   Layout& layout) {
  const std::map<int, int64_t> voters = VotesOfCells(data, layout);
  std::map<Decimal, int64_t> votes;
  ForEachRow(head, layout, [&](const CellSplitter& cells, int64_t /*line*/) {
    for (const auto& [cell, say] : voters) votes[DecimalShownBy(cells[cell])] += say;
  });
  const int64_t lead = votes[Decimal::kComma] - votes[Decimal::kPoint];
  const Decimal shown = lead > 0 ? Decimal::kComma : Decimal::kPoint;
  if (data.key_version() == 1) {
    // Such a model was trained by its stored mark, or else by each file's own.
    if (data.has_decimal()) return OkStatus();
    if (lead != 0) layout.decimal = shown;
  } else if (std::abs(lead) > kVotesOfANumber / 2 &&
             (shown == Decimal::kComma) != (layout.decimal == Decimal::kComma)) {
    layout.decimal = Decimal::kEither;
  }
  Status unread;
  ForEachRow(head, layout, [&](const CellSplitter& cells, int64_t line) {
    for (const auto& [cell, say] : voters) {
      if (unread.ok() && say == kVotesOfANumber &&
          ParseNumber(cells[cell], layout.decimal).kind == Number::kAmbiguous)
        unread = Mistake(path, ":", line, ": ", Quote(cells[cell]), kAmbiguousNumber);
    }
  });
  return unread;
}

// Those of the times, or where the job has none, all that it reads: a category may be a date too.
std::set<int> CellsOfDates(const pb::DataConfig& data, const Layout& layout) {
  const CellsByName by_name = CellsOfWanted(data, layout);
  std::set<int> cells;
  for (const InputColumn& column : InputColumns(data)) {
    if (column.is_time) cells.insert(by_name.at(*column.name));
  }
  if (data.has_eval_time() && layout.labels != Labels::kIgnored)
    cells.insert(by_name.at(data.eval_time()));
  if (cells.empty()) cells.insert(layout.positions.begin(), layout.positions.end());
  std::erase_if(cells, [&](int cell) { return std::cmp_greater_equal(cell, layout.cells); });
  return cells;
}

// A file never overrules its job. Where the two differ, a date is read only if one order fits it.
void FindDateOrder(const Head& head, const pb::DataConfig& data, Layout& layout) {
  const std::set<int> dates = CellsOfDates(data, layout);
  std::map<DateOrder, int64_t> votes;
  ForEachRow(head, layout, [&](const CellSplitter& cells, int64_t /*line*/) {
    for (const int cell : dates) ++votes[ParseTime(Trim(cells[cell]), DateOrder::kUnknown).shown];
  });
  const int64_t lead = votes[DateOrder::kDayFirst] - votes[DateOrder::kMonthFirst];
  const DateOrder shown = lead > 0 ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
  if (lead == 0 || shown == layout.date_order) return;
  const bool is_of_one_order = std::abs(lead) == votes[shown];
  layout.date_order = !data.has_date_order() && is_of_one_order ? shown : DateOrder::kUnknown;
}

}  // namespace

Status FindLocale(const Head& head, const std::string& path, const pb::DataConfig& data,
                  Layout& layout) {
  FindDateOrder(head, data, layout);
  return FindDecimal(head, path, data, layout);
}

}  // namespace oarlock
