// Makes a program that PaddlePaddle saved into one of Oarlock's own ops.
#pragma once

#include <string_view>

#include "framework/analysis.h"

namespace oarlock {

// Rewrites Paddle's other op forms into the registry's, and refuses a setting that
// the result would not honour. It leaves a program of several blocks as it is.
Status UpgradeOps(Analysis& analysis);
// Whether UpgradeOps knows an op that the registry lacks.
bool CanUpgrade(std::string_view type);
// For what UpgradeOps left, or was not run on. Later passes drop the attributes that they do not
// know.
Status CheckNoSettingIsIgnored(const Analysis& analysis);

}  // namespace oarlock
