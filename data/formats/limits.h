// The most that the readers take. docs/reference/data.md states them.
#pragma once

#include <cstddef>

namespace oarlock {

inline constexpr size_t kMaxRecordBytes = size_t{4} << 20;
inline constexpr size_t kMostColumns = 100'000;
inline constexpr size_t kMostValues = 100'000;  // In a cell, or in a row's cross.

}  // namespace oarlock
