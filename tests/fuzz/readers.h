// The fuzz targets of the readers. An input is a byte of settings, and then a file.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace oarlock::fuzz {

inline constexpr std::array kReaderTargets = {"csv",      "libsvm", "libffm",  "slots",
                                              "tfrecord", "jsonl",  "streams", "values"};

// Returns how many good rows were read, or else which invariant broke. Any bytes will do.
StatusOr<int64_t> ExerciseReader(const std::string& target, std::string_view input);

// Each has a good row.
std::vector<std::string> ReaderSeeds(const std::string& target);

}  // namespace oarlock::fuzz
