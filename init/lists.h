// Lists that are written as one text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/formats/sample.h"

namespace oarlock {

// The values of `cell` in canonical form, less empty ones. `split` may be empty.
std::vector<std::string_view> ItemsOf(const SampleCell& cell, std::string_view split);

// What stands between the values in the cells, or nothing if they are not lists.
std::string GuessSplit(const std::vector<SampleCell>& cells);

struct VectorShape {
  size_t size = 0;     // 0 if the cells are not vectors.
  double largest = 0;  // Magnitude.
};

// Vectors are equally many numbers in each cell that is not empty. Lists of only whole numbers from
// 0 up are not, as those are more often identifiers.
VectorShape GuessVectorShape(const std::vector<SampleCell>& cells);

}  // namespace oarlock
