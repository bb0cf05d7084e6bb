#include "preflight/job_model.h"

#include "engine/plan/label_check.h"
#include "engine/plan/probability_check.h"
#include "engine/plan/row_check.h"
#include "framework/placement.h"
#include "framework/var_index.h"
#include "kernels/registry.h"
#include "models/conventions.h"
#include "models/model_folder.h"
#include "models/zoo.h"
#include "preflight/declared_inputs.h"

namespace oarlock {
namespace {

// Every trainer holds the dense parameters several times over.
constexpr int64_t kMostDenseFloats = int64_t{1} << 30;
constexpr int kMostTableWidth = 16384;
// What CorrectForSampling renames the prediction to.
constexpr const char* kSampled = "prediction@SAMPLED";

// Paddle's batch norm writes its running statistics in place. In a job, the trainer moves them.
void DetachStatistics(const OpRegistry& ops, pb::BlockDesc& block) {
  for (pb::OpDesc& op : *block.mutable_ops()) {
    const auto def = ops.ops().find(op.type());
    if (def == ops.ops().end()) continue;
    for (const auto& [input, output] : def->second.statistics.running) {
      const std::string& slot = def->second.outputs[output].name;
      const Names name = Arguments(op, def->second.inputs[input].name);
      if (name.size() != 1 || name != Arguments(op, slot) || FindVar(block, name[0]) == nullptr)
        continue;
      pb::VarDesc moved = *FindVar(block, name[0]);
      moved.set_name(name[0] + "@MOVED");
      moved.clear_persistable();
      moved.clear_is_parameter();
      SetOutput(op, slot, {moved.name()});
      *block.add_vars() = moved;
    }
  }
}

StatusOr<pb::ProgramDesc> TrainedPart(const OpRegistry& ops, const pb::ProgramDesc& program) {
  OARLOCK_ASSIGN(pb::ProgramDesc forward, ForwardOnly(program));
  DetachStatistics(ops, *forward.mutable_blocks(0));
  Names targets = {std::string(kPredictionFetch), std::string(kLossFetch)};
  for (const std::string& name : targets) {
    if (FindVar(forward.blocks(0), name) != nullptr) continue;
    return Mistake("a program that is trained needs a variable named ", Quote(name));
  }
  for (const pb::OpDesc& op : forward.blocks(0).ops()) {
    if (op.type() == "get_places") std::ranges::copy(OutputNames(op), std::back_inserter(targets));
  }
  OARLOCK_ASSIGN(pb::ProgramDesc part, Prune(forward, targets));
  OARLOCK_TRY(CheckProgram(ops, part));
  return part;
}

Status CheckParameterSizes(const Placement& placement) {
  for (const TablePlacement& table : placement.tables) {
    if (table.width <= kMostTableWidth) continue;
    return Mistake("table ", Quote(table.name), " may be ", WithCommas(kMostTableWidth), " wide");
  }
  int64_t floats = 0;
  for (const DensePlacement& dense : placement.dense) floats += Product(dense.shape);
  if (floats <= kMostDenseFloats) return OkStatus();
  const DensePlacement& largest = *std::ranges::max_element(
      placement.dense, {}, [](const DensePlacement& dense) { return Product(dense.shape); });
  return Mistake("the dense parameters may have ", Count(kMostDenseFloats, "element"),
                 " in all, and have ", WithCommas(floats), "; the largest is ", Quote(largest.name),
                 ", of shape ", ToString(largest.shape), ". Use fewer or narrower layers");
}

StatusOr<pb::ProgramDesc> StartupPart(const OpRegistry& ops, const pb::ProgramDesc& startup,
                                      const Placement& placement) {
  const VarIndex vars(startup);
  Names parameters;
  for (const DensePlacement& dense : placement.dense) {
    if (vars.FindIn(0, parameters.emplace_back(dense.name)) != nullptr) continue;
    return Mistake("the startup program does not fill parameter ", Quote(dense.name));
  }
  OARLOCK_ASSIGN(pb::ProgramDesc part, Prune(startup, parameters));
  OARLOCK_TRY(Annotate(CheckProgram(ops, part), "the startup program"));
  return part;
}

// The correction has a pole above 1, so it would change the order of other scores.
Status CheckCanBeCorrected(const pb::Job& job, const pb::ProgramDesc& program,
                           const std::string& prediction) {
  if (!job.data().has_negative_rate() || IsProbability(program.blocks(0), prediction))
    return OkStatus();
  return Mistake(
      "data.negative_rate corrects probabilities, and nothing keeps 'prediction' within [0, 1]. "
      "End it in sigmoid or, if it is a probability, in clip(p, 0, 1). For raw scores, leave "
      "data.negative_rate out");
}

// Makes `prediction` what it would be had the logs kept every negative. The loss stays as it is.
Status CorrectForSampling(const OpRegistry& ops, float negative_rate, pb::ProgramDesc& program) {
  const std::string corrected(kPredictionFetch);
  const std::string sampled = kSampled;
  for (pb::BlockDesc& block : *program.mutable_blocks()) {
    for (pb::VarDesc& var : *block.mutable_vars()) {
      if (var.name() == corrected) var.set_name(sampled);
    }
    for (pb::OpDesc& op : *block.mutable_ops()) {
      if (op.type() == "fetch") continue;
      for (auto* slots : {op.mutable_inputs(), op.mutable_outputs()}) {
        for (auto& slot : *slots)
          std::ranges::replace(*slot.mutable_arguments(), corrected, sampled);
      }
    }
  }
  const std::string kept = corrected + "@KEPT";
  const std::string negatives = corrected + "@NEGATIVES";
  const std::string all = corrected + "@ALL";
  const std::vector<pb::OpDesc> steps = {
      MakeOp("scale", {{"X", {sampled}}}, {{"Out", {kept}}}, {{"scale", negative_rate}}),
      MakeOp("scale", {{"X", {sampled}}}, {{"Out", {negatives}}},
             {{"scale", -1.0F}, {"bias", 1.0F}}),
      MakeOp("elementwise_add", {{"X", {kept}}, {"Y", {negatives}}}, {{"Out", {all}}}),
      MakeOp("elementwise_div", {{"X", {kept}}, {"Y", {all}}}, {{"Out", {corrected}}})};
  pb::BlockDesc& block = *program.mutable_blocks(0);
  const auto fetches = std::ranges::count(block.ops(), "fetch", &pb::OpDesc::type);
  for (const pb::OpDesc& op : steps) {
    OARLOCK_TRY(AppendOp(ops, op, block));
    const auto end = block.mutable_ops()->pointer_end();
    std::rotate(end - 1 - fetches, end - 1, end);
  }
  return OkStatus();
}

StatusOr<pb::Model> OwnModel(const OpRegistry& ops, Storage& storage, const pb::Job& job) {
  OARLOCK_ASSIGN(pb::Model model, LoadModel(storage, job.model().program()));
  OARLOCK_ASSIGN(*model.mutable_main(), TrainedPart(ops, model.main()));
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(model.main()));
  OARLOCK_TRY(CheckParameterSizes(placement));
  OARLOCK_ASSIGN(*model.mutable_startup(), StartupPart(ops, model.startup(), placement));
  OARLOCK_TRY(CheckDeclaredInputs(storage, job, placement));
  OARLOCK_TRY(CheckPredictedLabels(model.main(), job.data()));
  OARLOCK_TRY(CheckRowsAreIndependent(ops, model.main(), placement, job.data()));
  OARLOCK_TRY(CheckCanBeCorrected(job, model.main(), std::string(kPredictionFetch)));
  SeedRandomOps(job.train().seed(), *model.mutable_main());
  SeedRandomOps(job.train().seed(), *model.mutable_startup());
  return model;
}

StatusOr<pb::Model> BuiltInModel(const OpRegistry& ops, const pb::Job& job) {
  OARLOCK_ASSIGN(pb::Model model, BuildModel(ops, job));
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(model.main()));
  OARLOCK_TRY(Annotate(CheckParameterSizes(placement), "model.type " + job.model().type()));
  return model;
}

// A checkpoint's program, when its folder is gone, may never have been checked.
Status CheckStoredProgram(const OpRegistry& ops, const pb::Job& job, const pb::ProgramDesc& main) {
  OARLOCK_TRY(CheckProgram(ops, main));
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(main));
  OARLOCK_TRY(CheckPredictedLabels(main, job.data()));
  OARLOCK_TRY(CheckCanBeCorrected(job, main, kSampled));
  return CheckRowsAreIndependent(ops, main, placement, job.data());
}

StatusOr<pb::Model> Corrected(const OpRegistry& ops, const pb::Job& job,
                              StatusOr<pb::Model> model) {
  if (!model.ok() || !job.data().has_negative_rate()) return model;
  OARLOCK_TRY(CorrectForSampling(ops, static_cast<float>(job.data().negative_rate()),
                                 *model->mutable_main()));
  return model;
}

}  // namespace

StatusOr<pb::Model> BuiltInModelOfJob(const OpRegistry& ops, const pb::Job& job) {
  return Corrected(ops, job, BuiltInModel(ops, job));
}

StatusOr<pb::Model> ModelOfJob(const OpRegistry& ops, Storage& storage, const pb::Job& job,
                               const pb::Manifest* saved) {
  const bool is_own = job.model().has_program();
  if (saved == nullptr && !is_own) return BuiltInModelOfJob(ops, job);
  if (saved != nullptr && saved->job().model().has_program() != is_own) {
    return Mistake("the folder holds another job: its model is ", ModelName(saved->job()),
                   ". To start anew, give another --out, or --overwrite");
  }
  if (saved != nullptr && !is_own) return saved->model();
  if (saved != nullptr &&
      storage.List(job.model().program()).value_or(std::vector<std::string>()).empty()) {
    OARLOCK_TRY(Annotate(CheckStoredProgram(ops, job, saved->model().main()), "model.program"));
    return saved->model();
  }
  StatusOr<pb::Model> model = Corrected(ops, job, OwnModel(ops, storage, job));
  OARLOCK_TRY(Annotate(model.status(), "model.program"));
  if (saved == nullptr) {
    // Only now, as a resume could change neither the program nor a `share`.
    OARLOCK_ASSIGN(const Placement placement, PlanPlacement(model->main()));
    OARLOCK_TRY(Annotate(CheckSharesMeet(job.data(), placement), "model.program"));
    return model;
  }
  if (model->SerializeAsString() == saved->model().SerializeAsString()) return model;
  return Mistake("the folder holds another job: its program differs from that in ",
                 job.model().program(), ". To start anew, give another --out, or --overwrite");
}

}  // namespace oarlock
