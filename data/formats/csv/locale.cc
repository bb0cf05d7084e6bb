#include "data/formats/csv/locale.h"

#include <map>
#include <set>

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
  if (lead != 0 && !data.has_decimal() && data.key_version() == 1) {
    // Such a model was trained by each file's own mark, and has none stored.
    layout.decimal = shown;
  } else if (lead != 0 && (shown == Decimal::kComma) != (layout.decimal == Decimal::kComma)) {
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

void FindDateOrder(const Head& head, Layout& layout) {
  std::set<DateOrder> shown;
  ForEachRow(head, layout, [&](const CellSplitter& cells, int64_t /*line*/) {
    for (const int cell : layout.positions) {
      if (std::cmp_greater_equal(cell, layout.cells)) continue;
      const WrittenTime time = ParseTime(Trim(cells[cell]), DateOrder::kUnknown);
      if (time.shown != DateOrder::kUnknown) shown.insert(time.shown);
    }
  });
  if (shown.size() == 1) layout.date_order = *shown.begin();
}

}  // namespace

Status FindLocale(const Head& head, const std::string& path, const pb::DataConfig& data,
                  Layout& layout) {
  FindDateOrder(head, layout);
  return FindDecimal(head, path, data, layout);
}

}  // namespace oarlock
