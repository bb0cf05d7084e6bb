// Finds the columns, and the combinations of columns, whose single values say more about a label
// than a sum of one smooth effect for each column does. A network learns such effects slowly, or
// not at all, while a table row for each value learns them at once.
#pragma once

#include <cstdint>
#include <vector>

namespace oarlock {

// Each row's value, as a number below `count`.
struct Codes {
  std::vector<uint32_t> of_row;
  uint32_t count = 0;
};

struct SearchColumn {
  Codes values;
  // For a column of numbers: the broad ranges that the model tells apart already. Otherwise empty.
  Codes ranges;
};

struct SearchTarget {
  std::vector<float> labels;
  std::vector<float> weights;  // In units of one row's evidence.
  bool is_binary = true;       // Otherwise the labels have a variance of 1.
};

// The positions of one to four columns, in rising order.
using Combination = std::vector<int>;

// The best come first. A combination of one column is always one of numbers. The result depends
// only on the arguments, and the time is linear in the rows and in the columns.
std::vector<Combination> FindCombinations(const std::vector<SearchColumn>& columns,
                                          const SearchTarget& target);

}  // namespace oarlock
