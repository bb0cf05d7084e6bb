#include "engine/plan/model_plan.h"

#include <algorithm>

#include "data/features/keys.h"
#include "engine/plan/training_ops.h"
#include "framework/backward.h"
#include "framework/blocks.h"
#include "framework/passes.h"
#include "framework/var_index.h"
#include "kernels/registry.h"
#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

StatusOr<PlannedProgram> Planned(const pb::ProgramDesc& program, const Names& fetches,
                                 const ColumnBinding& columns) {
  PlannedProgram planned;
  OARLOCK_ASSIGN(planned.program, Prune(program, fetches));
  for (const std::string& feed : FeedNames(planned.program.blocks(0))) {
    planned.feeds.push_back(columns.feeds.at(feed));
  }
  return planned;
}

Status CheckResults(const pb::BlockDesc& block, int labels) {
  for (const std::string_view name : {kPredictionFetch, kLossFetch}) {
    const pb::VarDesc* var = FindVar(block, name);
    if (var == nullptr) return Mistake("there is no variable ", Quote(name));
    OARLOCK_ASSIGN(const Tensor result, Describe(*var));
    const bool is_loss = name == kLossFetch;
    if (result.kind == VarKind::kLodTensor && result.type == DataType::kFloat32 &&
        (is_loss ? result.shape == Shape{1}
                 : Agree(Product(result.shape, 1), 1) || Product(result.shape, 1) == labels)) {
      continue;
    }
    return Mistake(Quote(name), " must be fp32, and ",
                   is_loss ? "the mean over the rows, of shape [1]" : "one number a row",
                   is_loss || labels == 1 ? "" : " or one for each label", "; not ",
                   NameOf(result.type), ToString(result.shape));
  }
  if (FindVar(block, GradName(kLossFetch)) == nullptr) return OkStatus();
  return Mistake("the name ", GradName(kLossFetch), " is kept for the trainer");
}

// Appends the backward ops, and returns the names that training fetches.
StatusOr<Names> AppendTraining(const OpRegistry& registry, ModelPlan& plan,
                               pb::ProgramDesc& program) {
  const Placement& placement = plan.placement;
  pb::BlockDesc& block = *program.mutable_blocks(0);
  Names fetches = {std::string(kLossFetch)};
  // With the row count as its gradient, a mean loss gives gradients that add up over any rows.
  AppendFeed(GradName(kLossFetch), {.shape = {1}}, block);
  plan.columns.feeds[GradName(kLossFetch)] = {FeedSource::Kind::kRowCount};
  OARLOCK_ASSIGN(const auto gradients, AppendBackward(registry, fetches[0], program));
  const VarIndex vars(program);
  const auto add = [&](const std::string& parameter, pb::VarType::Type kind) -> Status {
    const auto gradient = gradients.find(parameter);
    if (gradient == gradients.end()) {
      return Mistake("the loss does not depend on parameter ", Quote(parameter));
    }
    if (vars.FindIn(0, gradient->second.name)->type().type() != kind) {
      return Mistake("parameter ", Quote(parameter),
                     " must be looked up with is_sparse if, and only if, it is_distributed");
    }
    fetches.push_back(gradient->second.name);
    return OkStatus();
  };
  for (const DensePlacement& dense : placement.dense) {
    if (!dense.momentum) {
      OARLOCK_TRY(add(dense.name, pb::VarType::LOD_TENSOR));
      continue;
    }
    OARLOCK_ASSIGN(fetches.emplace_back(),
                   AppendStatistic(registry, dense.name, GradName(kLossFetch), block));
  }
  for (const TablePlacement& table : placement.tables) {
    OARLOCK_TRY(add(table.name, pb::VarType::SELECTED_ROWS));
  }
  return fetches;
}

}  // namespace

Range ModelPlan::DenseOwnedBy(int owner, int owners) const {
  const auto first_of = [&](size_t share) -> size_t {
    return std::ranges::lower_bound(dense_offsets, dense_floats() * share / owners) -
           dense_offsets.begin();
  };
  return {first_of(owner), first_of(owner + 1)};
}

Status PlanFeeds(const pb::DataConfig& data, pb::ProgramDesc& program, ModelPlan& plan) {
  OARLOCK_ASSIGN(plan.placement, PlanPlacement(program));
  OARLOCK_ASSIGN(plan.columns, BindColumns(data, plan.placement, program));
  for (const auto& column : data.sparse())
    plan.feature_ids.push_back(FeatureId(KeySpaceOf(column)));
  for (const int feature : plan.columns.copied_features) {
    plan.feature_ids.push_back(FeatureId(KeySpaceOf(data.sparse(feature))));
  }
  const pb::VarDesc* prediction = FindVar(program.blocks(0), kPredictionFetch);
  const Shape shape =
      prediction != nullptr ? Describe(*prediction).value_or(Tensor()).shape : Shape();
  if (shape.size() > 1 && Product(shape, 1) == PredictedCount(data))
    plan.outputs = PredictedCount(data);
  return OkStatus();
}

StatusOr<ModelPlan> PlanModel(const OpRegistry& registry, const pb::Model& model,
                              const pb::DataConfig& data) {
  ModelPlan plan;
  pb::ProgramDesc program = model.main();
  OARLOCK_TRY(CheckProgram(registry, program));
  pb::BlockDesc& block = *program.mutable_blocks(0);
  OARLOCK_TRY(CheckResults(block, PredictedCount(data)));
  OARLOCK_TRY(PlanFeeds(data, program, plan));
  if (IsMulticlass(data) && std::cmp_not_equal(plan.outputs, data.classes_size())) {
    return Mistake(Quote(kPredictionFetch), " must have a column for each of the ",
                   data.classes_size(), " values of data.classes");
  }
  plan.dense_offsets = {0};
  for (const DensePlacement& dense : plan.placement.dense) {
    plan.dense_offsets.push_back(plan.dense_floats() + Product(dense.shape));
  }

  OARLOCK_TRY(BindTrainingOps(registry, program, plan.columns));
  ListUses(registry, program);
  RunPasses(block);
  OARLOCK_ASSIGN(plan.predict, Planned(ForPrediction(program, registry),
                                       {std::string(kPredictionFetch)}, plan.columns));
  OARLOCK_ASSIGN(const Names fetches, AppendTraining(registry, plan, program));
  OARLOCK_ASSIGN(plan.train, Planned(program, fetches, plan.columns));
  if (data.has_weight() &&
      std::ranges::count(plan.train.feeds, FeedSource::Kind::kWeight, &FeedSource::kind) == 0) {
    return Mistake("data.weight is set, but the loss does not depend on an input named ",
                   Quote(kWeightFeed));
  }
  return plan;
}

}  // namespace oarlock
