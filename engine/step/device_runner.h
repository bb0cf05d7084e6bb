#pragma once

#include <array>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/plan/model_plan.h"
#include "engine/step/feeder.h"
#include "engine/step/step_input.h"

namespace oarlock {

// How a range of rows is cut into tiles, which go through a program one at a time. Tiles bound the
// memory of a program's values. A matrix product rounds by its shape, so the cut decides the bits.
struct Tiling {
  // Every tile reads all dense weights and writes their gradients, and only within a tile do
  // repeated keys save work. Larger tiles fall out of a CPU's cache.
  static constexpr size_t kCpuRows = 1024;

  size_t Count(Range rows) const { return rows.size() > 0 ? (rows.size() - 1) / most_rows + 1 : 0; }
  Range Tile(Range rows, size_t index) const;

  size_t most_rows = SIZE_MAX;
  // The tiles are of nearly equal size. Otherwise all but the last have `most_rows`.
  bool even = true;
};

// Runs a model's programs on ranges of a batch's rows, on one GPU or one thread of a CPU. Training
// and inference both use it. It owns the compiled programs and their temporary memory, but no
// weight. Not thread-safe. A run that fails changes nothing but its results.
class DeviceRunner {
 public:
  enum Program : uint8_t { kPredict, kTrain };

  // `plan`, `device` and the memory of `weights`, which is on that device, must outlive it.
  DeviceRunner(const ModelPlan* plan, Device* device, std::unique_ptr<Feeder> feeder, Scope weights,
               Tiling tiling);
  DeviceRunner(const DeviceRunner&) = delete;

  // Call one of these first. `registry` must outlive the runner.
  Status CompileForTraining(const OpRegistry& registry);
  // `program` has the feeds of the plan's prediction. `buffers` are as in Executor::Compile.
  Status CompileForServing(const OpRegistry& registry, const pb::ProgramDesc& program,
                           const std::map<std::string, int>& buffers);

  // What the programs take for a table: the rows of the batch's distinct keys, on the device.
  Tensor& table(size_t index) { return *tables_[index]; }
  // Sets every table, to rows that lie one table after another.
  void SetTables(const StepInput& input, const float* rows);

  // Calls take(tile) while the program's executor has that tile's results.
  Status RunTiles(Program program, const PackedBatch& batch, Range rows,
                  absl::FunctionRef<Status(Range)> take);
  // `predictions` is host memory with ModelPlan::outputs for each row of the whole batch.
  Status Predict(const PackedBatch& batch, Range rows, float* predictions);

  // For a caller that has other work while one tile runs: Stage is the feeder's, and after Begin
  // the caller drives the executor.
  Status Stage(const PackedBatch& batch, Range tile) { return feeder_->Stage(batch, tile); }
  Status Begin(Program program);
  // What kPredict gave, on the device. A Mistake unless that is the plan's outputs for each row.
  StatusOr<const Tensor*> Predictions(Range tile) const;

  Executor& executor(Program program) const { return *executors_[program]; }
  Arena& scratch() { return scratch_; }

 private:
  const ModelPlan* plan_;
  Device* device_;
  std::unique_ptr<Feeder> feeder_;
  Tiling tiling_;
  Scope scope_;
  std::vector<Tensor*> tables_;  // In scope_.
  Arena scratch_;
  std::array<std::unique_ptr<Executor>, 2> executors_;  // By program.
};

}  // namespace oarlock
