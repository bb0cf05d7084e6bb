#include "data/formats/columns.h"

#include <algorithm>
#include <span>

#include <absl/strings/str_join.h>

#include "proto/features.h"

namespace oarlock {

std::vector<std::string> WantedColumns(const pb::DataConfig& data, Labels labels) {
  std::vector<std::string> names;
  for (const InputColumn& column : InputColumns(data)) names.push_back(*column.name);
  if (labels == Labels::kIgnored) return names;
  std::ranges::move(LabelNames(data), std::back_inserter(names));
  if (data.has_weight()) names.push_back(data.weight());
  if (data.has_eval_time()) names.push_back(data.eval_time());
  if (data.has_group()) names.push_back(data.group());
  return names;
}

CellsByName CellsOfWanted(const pb::DataConfig& data, const Layout& layout) {
  CellsByName cells;
  auto cell = layout.positions.begin();
  for (std::string& name : WantedColumns(data, layout.labels)) {
    cells.emplace(std::move(name), *cell++);
  }
  return cells;
}

ColumnIndex::ColumnIndex(std::vector<std::string> names) : keys_(std::move(names)) {
  for (int i = 0; i < std::ssize(keys_); ++i) {
    keys_[i] = NameKey(keys_[i]);
    ++by_key_.try_emplace(keys_[i], Found{i, 0}).first->second.count;
  }
}

StatusOr<int> ColumnIndex::Find(const std::string& name) const {
  constexpr size_t kMostListed = 50;
  const std::string key = NameKey(name);
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    if (found->second.count == 1) return found->second.position;
    return Mistake(found->second.count, " columns named ", Quote(name));
  }
  if (keys_.empty()) return Mistake(NoColumn(name));
  const auto listed = std::span(keys_).first(std::min(keys_.size(), kMostListed));
  const auto quote = [](std::string* text, const std::string& item) { *text += Quote(item); };
  return Mistake(NoColumn(name), "; the nearest is ", Quote(Nearest(key, keys_)),
                 ". The columns are ", absl::StrJoin(listed, ", ", quote),
                 listed.size() < keys_.size() ? " and more" : "");
}

StatusOr<Layout> PlaceColumns(const std::vector<std::string>& names, const pb::DataConfig& data,
                              Layout layout) {
  layout.cells = names.size();
  layout.decimal = DecimalOf(data);
  layout.date_order = DateOrderOf(data);
  const ColumnIndex index(names);
  for (const std::string& name : WantedColumns(data, layout.labels)) {
    const StatusOr<int> cell = index.Find(name);
    if (!cell.ok() && !data.join().empty())
      return Mistake(Message(cell.status()), ". No side table gives it either");
    OARLOCK_ASSIGN(layout.positions.emplace_back(), cell);
  }
  auto cell = layout.positions.begin();
  for (const InputColumn& column : InputColumns(data)) {
    if (!column.is_number()) layout.text_cells.push_back(*cell);
    ++cell;
  }
  if (layout.labels == Labels::kIgnored) return layout;
  if (!data.positive().empty() || IsMulticlass(data))
    layout.text_cells.insert(layout.text_cells.end(), cell, cell + LabelCount(data));
  if (data.has_group()) layout.text_cells.push_back(layout.positions.back());
  return layout;
}

StatusOr<Layout> LayoutOfWanted(const pb::DataConfig& data, Labels labels,
                                std::vector<std::string> others) {
  std::vector<std::string> keys = WantedColumns(data, labels);
  std::ranges::move(others, std::back_inserter(keys));
  for (std::string& key : keys) key = NameKey(key);
  std::ranges::sort(keys);
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return PlaceColumns(keys, data, {.labels = labels, .names = keys});
}

}  // namespace oarlock
