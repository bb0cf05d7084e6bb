// The order of a step's sums. In exact training, gradients are summed lane by lane, and the lanes
// as a fixed binary tree. Trainers and threads each take a whole branch, so their number changes no
// bit.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace oarlock {

// How many of a branch's lanes are in its first half.
inline int FirstHalf(int lanes) { return (lanes + 1) / 2; }

// The sizes of at most `most` branches that make up a tree of `lanes`.
inline std::vector<int> Branches(int lanes, int most) {
  std::vector<int> sizes = {lanes};
  while (std::ssize(sizes) < std::min(lanes, most)) {
    const auto largest = std::ranges::max_element(sizes);
    const int first = FirstHalf(*largest);
    *largest -= first;
    sizes.insert(largest, first);
  }
  return sizes;
}

// Each pair adds its second term to its first. The total ends in term 0.
using SumOrder = std::vector<std::pair<int, int>>;

inline void AppendTreeOrder(std::span<const int> branches, int first_term, SumOrder& order) {
  if (branches.size() < 2) return;
  int split = 0;
  for (int left = FirstHalf(std::reduce(branches.begin(), branches.end())); left > 0;) {
    left -= branches[split++];
  }
  AppendTreeOrder(branches.first(split), first_term, order);
  AppendTreeOrder(branches.subspan(split), first_term + split, order);
  order.emplace_back(first_term, first_term + split);
}

// `branches` must come from Branches.
inline SumOrder TreeOrder(const std::vector<int>& branches) {
  SumOrder order;
  AppendTreeOrder(branches, 0, order);
  return order;
}

inline SumOrder RankOrder(int terms) {
  SumOrder order;
  for (int term = 1; term < terms; ++term) order.emplace_back(0, term);
  return order;
}

}  // namespace oarlock
