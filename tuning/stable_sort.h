#pragma once

#include <algorithm>
#include <utility>
#include <vector>

namespace oarlock {

// By rising key. The library's stable_sort calls a deprecated function, which clang-tidy refuses.
template <typename Item, typename KeyOf>
void StableSort(std::vector<Item>& items, const KeyOf& key_of) {
  std::vector<std::pair<decltype(key_of(items[0])), size_t>> order(items.size());
  for (size_t i = 0; i < items.size(); ++i) order[i] = {key_of(items[i]), i};
  std::ranges::sort(order);
  std::vector<Item> sorted(items.size());
  for (size_t i = 0; i < items.size(); ++i) sorted[i] = std::move(items[order[i].second]);
  items = std::move(sorted);
}

}  // namespace oarlock
