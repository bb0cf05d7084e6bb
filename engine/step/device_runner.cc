#include "engine/step/device_runner.h"

#include <algorithm>

namespace oarlock {

Range Tiling::Tile(Range rows, size_t index) const {
  const size_t first = index * most_rows;
  const Range part = even ? Range::Part(rows.size(), Count(rows), index)
                          : Range{first, first + std::min(most_rows, rows.size() - first)};
  return {rows.begin + part.begin, rows.begin + part.end};
}

DeviceRunner::DeviceRunner(const ModelPlan* plan, Device* device, std::unique_ptr<Feeder> feeder,
                           Scope weights, Tiling tiling)
    : plan_(plan),
      device_(device),
      feeder_(std::move(feeder)),
      tiling_(tiling),
      scope_(std::move(weights)),
      scratch_(device) {
  for (const TablePlacement& table : plan->placement.tables) tables_.push_back(&scope_[table.name]);
}

Status DeviceRunner::CompileForTraining(const OpRegistry& registry) {
  OARLOCK_ASSIGN(executors_[kTrain],
                 Executor::Compile(registry, plan_->train.program, &scope_, device_));
  return CompileForServing(registry, plan_->predict.program, {});
}

Status DeviceRunner::CompileForServing(const OpRegistry& registry, const pb::ProgramDesc& program,
                                       const std::map<std::string, int>& buffers) {
  OARLOCK_ASSIGN(executors_[kPredict],
                 Executor::Compile(registry, program, &scope_, device_, buffers));
  return OkStatus();
}

void DeviceRunner::SetTables(const StepInput& input, const float* rows) {
  for (size_t t = 0; t < tables_.size(); ++t) {
    table(t) =
        Tensor::View(rows, {std::ssize(input.tables[t].keys), plan_->placement.tables[t].width});
    rows += table(t).size();
  }
}

Status DeviceRunner::Begin(Program program) {
  const PlannedProgram& planned = program == kTrain ? plan_->train : plan_->predict;
  OARLOCK_TRY(feeder_->Feed(planned.feeds, executor(program)));
  executor(program).Begin(scratch_);
  return OkStatus();
}

Status DeviceRunner::RunTiles(Program program, const PackedBatch& batch, Range rows,
                              absl::FunctionRef<Status(Range)> take) {
  for (size_t index = 0; index < tiling_.Count(rows); ++index) {
    const Range tile = tiling_.Tile(rows, index);
    OARLOCK_TRY(Stage(batch, tile));
    OARLOCK_TRY(Begin(program));
    OARLOCK_TRY(executor(program).RunUntil(executor(program).calls()));
    OARLOCK_TRY(take(tile));
  }
  return OkStatus();
}

StatusOr<const Tensor*> DeviceRunner::Predictions(Range tile) const {
  const Tensor& out = executor(kPredict).fetch(0);
  if (out.size() == static_cast<int64_t>(tile.size() * plan_->outputs)) return &out;
  return Mistake("the program must predict ", plan_->outputs == 1 ? "one number" : "each label",
                 " a row, not ", ToString(out.shape));
}

Status DeviceRunner::Predict(const PackedBatch& batch, Range rows, float* predictions) {
  return RunTiles(kPredict, batch, rows, [&](Range tile) -> Status {
    OARLOCK_ASSIGN(const Tensor* out, Predictions(tile));
    return device_->Download(predictions + tile.begin * plan_->outputs, out->data, out->bytes());
  });
}

}  // namespace oarlock
