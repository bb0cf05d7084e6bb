// What the sampled cells of a column show of lists.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/formats/sample.h"

namespace oarlock {

// What Hive writes between the values of a list.
inline constexpr const char* kHiveSplit = "\x02";

// The values of `cell` as a feature with that `split` reads them, less empty ones. `split` may be
// empty.
std::vector<std::string> ItemsOf(const SampleCell& cell, std::string_view split);

// Whether they are lists as programs print them, such as [3, 17].
bool ArePrintedLists(const std::vector<SampleCell>& cells);

// Whether they are maps from keys to numbers, or Spark's vectors.
bool AreWeightMaps(const std::vector<SampleCell>& cells, std::string_view split);

// What stands between the values in the cells, or nothing if they are not lists.
std::string GuessSplit(const std::vector<SampleCell>& cells);

// The value that fills the lists up at their ends, or nothing.
std::string GuessPadding(const std::vector<SampleCell>& cells, std::string_view split);

struct VectorShape {
  size_t size = 0;     // 0 if the cells are not vectors.
  double largest = 0;  // Magnitude.
};
// Vectors are equally many numbers in each cell that is not empty. Lists of only whole numbers from
// -1 up are not, as those are more often identifiers.
VectorShape GuessVectorShape(const std::vector<SampleCell>& cells);

}  // namespace oarlock
