#pragma once

#include <memory>
#include <optional>

#include "engine/gpu/gpu_module.h"
#include "engine/gpu/pinned_batches.h"
#include "engine/step/coverage_counter.h"
#include "engine/step/device_runner.h"
#include "engine/step/input_planner.h"
#include "framework/executor.h"
#include "inference/analysis.h"

namespace oarlock {

// What all threads of a predictor share, and only read.
struct ServedModel {
  // Puts the weights on GPU `ordinal` of `module`, or leaves them on the host if that is null.
  Status Place(const GpuModule* gpu_module, int gpu_ordinal);

  OpRegistry registry;
  Analysis analysis{registry};
  // With a recipe: how a batch becomes feeds. Only `predict.feeds` is set of its programs.
  ModelPlan plan;
  std::vector<std::shared_ptr<const RowSource>> tables;  // In the plan's order.

  const GpuModule* module = nullptr;
  int ordinal = 0;
  std::unique_ptr<Gpu> gpu;
  std::vector<Gpu::Reserved> gpu_memory;
  Scope weights;  // On the device.
};

// What one thread needs to run a model. It owns a device runner, the batch and that batch's rows of
// the tables. Not thread-safe. A run that fails leaves nothing behind, so the next can succeed.
class Session {
 public:
  // `model` must outlive it.
  static StatusOr<std::unique_ptr<Session>> Create(const ServedModel* model);

  // One checked value for each feed.
  StatusOr<std::vector<HostTensor>> Run(std::span<const HostTensor* const> feeds);

  // Fill it, and then call Predict.
  Batch& batch() { return planner_.part(0); }
  // The plan's outputs for each of its rows. The batch's keys are lost.
  Status Predict(float* predictions);
  // The same for every fetch. `results` come with the types and shapes that they must have.
  Status Fetch(std::span<HostTensor> results);
  // After either, for the batch that ran, which had rows.
  void CountCoverage(const CoverageCounter& counter, CoverageTally& tally) const {
    counter.Add(input_, has_rows_, tally);
  }

 private:
  Session(const ServedModel* model, std::unique_ptr<Gpu> gpu);
  Status PullRows();
  // Pulls the batch's rows, and then calls run(all rows), unless there are none.
  Status RunBatch(absl::FunctionRef<Status(Range)> run);
  // Calls `run`, which starts kernels, with denormals flushed as in training.
  Status Guarded(absl::FunctionRef<Status()> run);
  Executor& executor() const { return runner_.executor(DeviceRunner::kPredict); }

  const ServedModel* model_;
  CpuDevice cpu_;
  std::unique_ptr<Gpu> gpu_;
  Device* device_;
  Arena fed_;
  DeviceRunner runner_;

  StepInput input_;
  HasRows has_rows_;
  InputPlanner planner_;
  ThreadPool this_thread_{1};
  std::optional<PinnedBatches> pinned_;
  std::vector<float> host_rows_;
};

}  // namespace oarlock
