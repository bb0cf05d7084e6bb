#pragma once

#include "engine/step/replica.h"
#include "kernels/registry.h"

namespace oarlock {

// A small built-in model, with seeded batches and a table for it. Its data has two numbers, two
// single keys and a list.
class SmallModel {
 public:
  static constexpr int kKeys = 40;  // Of each feature.
  static constexpr int kFeatures = 3;

  // `settings` is the job's model section, and `list_settings` adds to the list's, as protobuf
  // text.
  explicit SmallModel(const std::string& settings = "hidden: [12, 7]",
                      const std::string& list_settings = "");

  // Has the model run this program in place of its own.
  void Replace(const pb::ProgramDesc& main);

  const pb::Job& job() const { return manifest_.job(); }
  const pb::Manifest& manifest() const { return manifest_; }
  const ModelPlan& plan() const { return plan_; }
  DenseState FirstDense() const;

  // The rows are cut into `lanes`, and the keys are grouped for `pservers`.
  StepInput Input(uint64_t seed, int rows, int lanes = 1, int pservers = 1) const;
  // Prepares the replica, and gives it the rows of `input` from `table`.
  Status Pull(const StepInput& input, Replica& replica);
  // Value number `i` of the rows that `input` pulls.
  float& Weight(const StepInput& input, size_t i);

  std::vector<float> table;  // By key.

 private:
  size_t width() const { return plan_.placement.tables[0].width; }

  OpRegistry ops_ = BuiltinOps();
  pb::Manifest manifest_;
  ModelPlan plan_;
};

}  // namespace oarlock
