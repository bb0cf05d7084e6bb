// The part of layout.h that needs no file, and so none of the readers' libraries.
#include <algorithm>
#include <map>

#include <absl/strings/str_join.h>

#include "data/formats/layout.h"
#include "data/formats/unicode.h"
#include "proto/features.h"

namespace oarlock {

std::vector<std::string> WantedColumns(const pb::DataConfig& data, Labels labels) {
  std::vector<std::string> names;
  for (const InputColumn& column : InputColumns(data)) names.push_back(*column.name);
  if (labels == Labels::kIgnored) return names;
  std::ranges::move(LabelNames(data), std::back_inserter(names));
  if (data.has_weight()) names.push_back(data.weight());
  if (data.has_group()) names.push_back(data.group());
  return names;
}

StatusOr<int> PositionOf(const std::string& name, const std::vector<std::string>& keys) {
  constexpr size_t kMostListed = 50;
  const std::string key = NameKey(name);
  const auto count = std::ranges::count(keys, key);
  if (count == 1) return static_cast<int>(std::ranges::find(keys, key) - keys.begin());
  if (count > 1) return Mistake(count, " columns named ", Quote(name));
  if (keys.empty()) return Mistake("no column ", Quote(name));
  const auto listed = std::span(keys).first(std::min(keys.size(), kMostListed));
  const auto quote = [](std::string* text, const std::string& item) { *text += Quote(item); };
  return Mistake("no column ", Quote(name), "; the nearest is ", Quote(Nearest(key, keys)),
                 ". The columns are ", absl::StrJoin(listed, ", ", quote),
                 listed.size() < keys.size() ? " and more" : "");
}

StatusOr<Layout> LayoutOfCells(const std::vector<std::string>& names, const pb::DataConfig& data,
                               Labels labels) {
  std::vector<std::string> keys;
  keys.reserve(names.size());
  for (const std::string& name : names) keys.push_back(NameKey(name));
  Layout layout{.labels = labels, .cells = names.size()};
  if (data.has_decimal())
    layout.decimal = data.decimal() == "," ? Decimal::kComma : Decimal::kPoint;
  for (const std::string& name : WantedColumns(data, labels)) {
    OARLOCK_ASSIGN(layout.positions.emplace_back(), PositionOf(name, keys));
  }
  return layout;
}

}  // namespace oarlock
