// The features that a new job makes of its columns of times.
#pragma once

#include <string>
#include <vector>

#include "init/roles.h"

namespace oarlock {

struct TimeFeature {
  const SurveyColumn* column = nullptr;
  std::string part;  // Empty for a distance.
  const SurveyColumn* since = nullptr;
  bool has_buckets = false;
};

struct TimePlan {
  std::vector<TimeFeature> features;
  const SurveyColumn* split_by = nullptr;  // The column by which the latest rows can be held out.
};

// A column of which it makes no feature is marked as ignored.
TimePlan PlanTimes(std::vector<ColumnRole>& roles, const Classes& classes);

}  // namespace oarlock
