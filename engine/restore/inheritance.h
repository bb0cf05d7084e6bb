// What a job with train.init_from takes from its parent, whose features may differ from its own.
#pragma once

#include <map>
#include <set>

#include "checkpoint/tables.h"
#include "engine/restore/dense_state.h"

namespace oarlock {

// Never changes once it is planned, so any thread may use it. A Fill that fails leaves its target
// partly filled.
class Inheritance {
 public:
  // A Mistake if the models differ in more than their features, and the job does not reset that
  // part. The arguments must outlive the result.
  static StatusOr<Inheritance> Plan(const OpRegistry* ops, const pb::Job* job,
                                    const pb::Model& model, const pb::Manifest* parent);

  // `dense` has its first values. Weights that would pass on a new feature become zeros.
  Status FillDense(Storage& storage, const std::string& parent_checkpoint_dir,
                   DenseState& dense) const;
  // `tables` are empty, and get the rows of `tablets`.
  Status FillTables(Storage& storage, const std::string& parent_checkpoint_dir,
                    const TabletSet& tablets, Tables& tables) const;

  bool HasRowsOf(uint32_t feature_id) const { return inherited_features_.contains(feature_id); }
  // For people: what is kept, added and dropped.
  std::vector<std::string> Notes() const;

 private:
  // For each position of an axis, the parent's, or one of these.
  using Sources = std::vector<int64_t>;
  static constexpr int64_t kFresh = -1;
  static constexpr int64_t kZero = -2;

  struct DenseSource {
    std::optional<size_t> matrix;
    Sources rows;
    Sources columns;
  };

  Inheritance(const OpRegistry* ops, const pb::Job* job, const pb::Manifest* parent)
      : ops_(ops), job_(job), parent_(parent) {}
  Status PlanDense(const pb::Model& model);
  Status PlanTables();
  bool KeepsDenseState() const;

  const OpRegistry* ops_;
  const pb::Job* job_;
  const pb::Manifest* parent_;
  ModelPlan plan_;
  ModelPlan parent_plan_;
  std::vector<DenseSource> dense_;  // Empty if they are reset.
  // For each of the parent's tables and feature ids: the tables that take those rows.
  std::map<std::string, std::map<uint32_t, std::set<size_t>>> heirs_;
  std::set<uint32_t> inherited_features_;
};

}  // namespace oarlock
