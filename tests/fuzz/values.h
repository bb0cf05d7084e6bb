// The fuzz target of the parsers of one value: numbers, times, lists, and the parts of a path.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace oarlock::fuzz {

// Returns how many of the parsers took `text`, or else which invariant broke.
StatusOr<int64_t> ExerciseValue(std::string_view text, uint8_t settings);

// Each is a byte of settings, and a text that some parser takes.
std::vector<std::string> ValueSeeds();

}  // namespace oarlock::fuzz
