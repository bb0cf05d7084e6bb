#pragma once

#include <string>
#include <vector>

namespace oarlock {

// A table for a terminal. The first column is flush left, and the others flush right.
std::string Aligned(const std::vector<std::vector<std::string>>& lines);

}  // namespace oarlock
