#include "data/features/derived_cells.h"

#include <algorithm>

namespace oarlock {

DerivedCells::DerivedCells(const pb::DataConfig& data, const Layout& layout,
                           const SideTables& tables)
    : cells_(CellsOfWanted(data, layout)),
      first_cell_(std::ranges::max(layout.positions) + 1),
      next_cell_(first_cell_),
      time_reader_(data, layout.date_order),
      joined_keys_(KeyEncoder::OfDecoded(data)) {
  if (data.join().empty()) return;
  OARLOCK_CHECK(std::ssize(tables) == data.join_size());
  const std::vector<InputColumn> read = ReadColumns(data);
  for (int i = 0; i < data.join_size(); ++i) {
    const pb::Join& join = data.join(i);
    // A part of a model may need nothing of a table, and then rows need no key for it.
    if (std::ranges::count(read, &join.key(), &InputColumn::name) == 0) continue;
    joins_.push_back({&join, cells_.at(join.key()), tables[i]});
    for (const std::string& name : join.take()) cells_[join.prefix() + name] = next_cell_++;
  }
}

int DerivedCells::Place(const InputColumn& column) {
  const int cell = cells_.at(*column.name);
  if (!column.is_time) return cell;
  const auto add = [&](const auto& feature) {
    const bool is_distance = feature.has_since();
    times_.push_back({column, cell, feature.part(), is_distance ? &feature.since() : nullptr,
                      is_distance ? cells_.at(feature.since()) : kNoCell});
  };
  column.dense != nullptr ? add(*column.dense) : add(*column.sparse);
  return next_cell_++;
}

std::string DerivedCells::Widen(Cells& row, KeyEncoder& keys) {
  for (const Lookup& lookup : joins_) {
    if (std::string reason = AddJoined(lookup, row, keys); !reason.empty())
      return InColumn(lookup.join->key(), reason);
  }
  for (Time& time : times_) {
    if (std::string reason = AddTime(time, row); !reason.empty()) return reason;
  }
  return {};
}

std::string DerivedCells::AddJoined(const Lookup& lookup, Cells& row, KeyEncoder& keys) {
  const Values values = row.values(lookup.key_cell);
  if (values.size() > 1) return Cat("it has ", values.size(), " values, and a join takes 1");
  std::optional<std::string_view> key = values.empty() ? "" : values[0];
  if (!IsPlainValue(*key)) {
    if (IsRoundedId(Trim(*key))) return Cat(Quote(*key), kRoundedId);
    key = (lookup.key_cell < first_cell_ ? keys : joined_keys_).Canonical(*key);
    if (!key) return Cat(Quote(values[0]), " is not text");
  }
  const std::optional<std::string_view> packed = lookup.table->Find(*key);
  if (!packed || !packed::Unpack(*packed, found_)) found_.Clear();
  for (size_t cell = 0; std::cmp_less(cell, lookup.join->take_size()); ++cell) {
    for (const std::string_view value : cell < found_.size() ? found_.values(cell) : Values())
      row.Add(value);
    row.EndCell();
  }
  return {};
}

std::string DerivedCells::AddTime(Time& time, Cells& row) const {
  const TimeReader::Words& missing = time.column.missing();
  std::optional<absl::Time> own;
  std::optional<absl::Time> start;
  std::string reason = time_reader_.Read(row.values(time.cell), missing, own);
  if (!reason.empty()) return InColumn(*time.column.name, reason);
  if (time.since != nullptr) {
    reason = time_reader_.Read(row.values(time.since_cell), missing, start);
    if (!reason.empty()) return InColumn(*time.since, reason);
  }
  if (own && start) {
    row.Add(NumberText(absl::ToDoubleSeconds(*own - *start), time.text));
  } else if (own && time.since == nullptr) {
    row.Add(NumberText(time_reader_.PartOf(*own, time.part), time.text));
  }
  row.EndCell();
  return {};
}

}  // namespace oarlock
