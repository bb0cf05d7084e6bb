// The largest programs and values that are accepted. docs/reference/programs.md repeats them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace oarlock {

inline constexpr int64_t kMostProgramBytes = int64_t{64} << 20;
// A field of two bytes can take hundreds in memory.
inline constexpr int64_t kMostProgramFields = 4'000'000;
inline constexpr int kMostBlocks = 4096;
inline constexpr int kMostNesting = 16;
// In a program file, each of them.
inline constexpr int kMostOpsOrVariables = 250'000;

inline constexpr size_t kMostAxes = 9;
inline constexpr int kMostLodLevels = 8;
// An empty axis counts as 1.
inline constexpr int64_t kMostElements = int64_t{1} << 40;

// In one run. Each pass through a child block counts its ops and its variables.
inline constexpr int64_t kMostLoopWork = int64_t{1} << 23;

inline constexpr int kMostPlaces = 1024;

}  // namespace oarlock
