// Whether a model knows the values of the rows that it scores as well as it did in training. A
// value is known if it is not missing and, for a sparse feature, its key has a row.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/step/coverage_counter.h"
#include "proto/export.pb.h"

namespace oarlock {

// Fewer rows are not judged.
inline constexpr int64_t kLeastJudgedRows = 1000;

// What is stored with the model of that checkpoint.
std::vector<pb::FeatureCoverage> CoverageOf(const pb::Manifest& manifest);

struct UnknownFeature {
  std::string name;
  double known_in_training = 0;
  double missing_share = 0;  // Now.
  double known = 0;          // Now.
};

// The features that were over 80% known in training and are under 2% known in `tally`, which is of
// the model's recipe. It leaves out those that training found to be new every day, and a handful of
// new keys in a small input, where training met new keys often enough to explain those.
std::vector<UnknownFeature> FindUnknownFeatures(const pb::Export& model,
                                                const CoverageTally& tally);

// Whether there are rows, and no feature but a cross has a value in any.
bool LacksEveryFeature(const pb::DataConfig& recipe, const pb::Coverage& counts);
// False for a model with no coverage, and for one whose training counted no key, as when the first
// epoch is one step. Only KnowsNoFeature can tell that such a model's keys were respelled.
bool HasKeyCoverage(const pb::Export& model);
// Whether there are enough rows to judge, and every feature is under 2% known.
bool KnowsNoFeature(const pb::Coverage& counts);

// Whether `counts`, which are of some of `rows` rows, have `margin` times the known values that all
// those rows need to pass FindUnknownFeatures and KnowsNoFeature. The others need no counting then.
bool KnowsEnoughFor(const pb::Export& model, const pb::Coverage& counts, double rows,
                    double margin);

// The columns that a sparse feature is made from. None for a name that no sparse feature has.
std::vector<std::string> ColumnsOfSparse(const pb::DataConfig& recipe, const std::string& name);
// Whether `path` lies in a folder named COLUMN=VALUE.
bool IsFolderColumn(const std::string& column, const std::string& path);
// Whether all `cells` but the empty ones are dates or times. In a column that is named for those,
// such as event_day or ts, any number is one.
bool HoldsDates(const std::string& column, std::span<const std::string> cells);

}  // namespace oarlock
