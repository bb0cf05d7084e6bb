// The variable names through which a model's program meets the data and the trainer.
#pragma once

#include <string>
#include <string_view>

#include "base/text.h"

namespace oarlock {

// Feeds.
inline constexpr std::string_view kLabelFeed = "label";  // fp32 [rows, labels or classes].
inline std::string LabelFeed(std::string_view column) { return Cat("label.", column); }
inline constexpr std::string_view kWeightFeed = "weight";  // fp32 [rows, 1].
inline constexpr std::string_view kDenseFeed = "dense";    // fp32 [rows, numbers], by feature name.
// fp32 [rows, the feature's size].
inline std::string DenseFeed(std::string_view feature) { return Cat("dense.", feature); }
// int64 [values], with one sequence for each row.
inline std::string SparseFeed(std::string_view feature) { return Cat("sparse.", feature); }
// fp32 [values, 1], with the same sequences: the numbers of a weighted feature.
inline std::string ValuesFeed(std::string_view feature) { return Cat("values.", feature); }

// Fetches.
inline constexpr std::string_view kPredictionFetch = "prediction";  // fp32 [rows, 1 or labels].
inline constexpr std::string_view kLossFetch = "loss";              // The mean over the rows.

}  // namespace oarlock
