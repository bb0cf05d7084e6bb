#pragma once

#include <memory>
#include <vector>

#include "engine/gpu/gpu_buffer.h"
#include "engine/step/device_runner.h"
#include "engine/step/gradient_summer.h"

namespace oarlock {

// Dense gradients that are all-reduced together, once the program has made `calls` calls.
struct Bucket {
  size_t calls = 0;
  std::vector<size_t> parameters;
  std::vector<Range> stretches;  // Of the summed array.
};

// One GPU's share of a trainer's steps. It owns that GPU's runner and dense sums. Only the
// methods named Await wait for the GPU, so one thread can keep several GPUs busy. Not thread-safe.
class GpuShare {
 public:
  // The pointers, and the memory of `weights`, must outlive the share.
  GpuShare(Gpu* gpu, const ModelPlan* plan, Scope weights);
  ~GpuShare() { gpu_->Drain(); }

  Status Start(const OpRegistry& registry);
  // In the order of the backward pass. All but the last have at least `least_floats`.
  std::vector<Bucket> PlanBuckets(size_t least_floats) const;

  // Starts a step. On this GPU, each table's pulled rows lie in `rows` at its offset, and their
  // gradients go to the same offset in `gradients`.
  void BeginStep(const StepInput& input, const std::vector<size_t>& table_offsets, float* rows,
                 float* gradients);
  // Takes `rows` of the step's batch, whose memory must be pinned.
  Status Stage(const PackedBatch& batch, Range rows);

  // This and BeginBackward need the pulled rows to be on their way.
  Status QueuePredictions();
  Status AwaitPredictions(float* predictions);

  Status BeginBackward();
  // Runs until the bucket's gradients are in the summand, for its stream.
  Status Fill(const Bucket& bucket);
  // Runs the rest, and writes the gradients of the pulled rows.
  Status FinishBackward();
  // On the GPU. It is set to 1 by whatever finds a value that is not finite.
  float* broken_flag() const { return results_.get() + kBroken; }
  Status QueueResults();
  // Whether the loss and the gradients are finite.
  StatusOr<bool> AwaitResults();

  // The dense gradients, then the step's totals.
  Summand summand() const;
  Status QueueTotals(bool pause);
  // Once the collective has finished.
  Status TakeSums() { return gpu_->compute().After(gpu_->reductions()); }
  StatusOr<StepTotals> AwaitTotals();

 private:
  // The results of a backward pass.
  enum : uint8_t { kLoss, kBroken, kResultFloats };

  float* sums() const { return static_cast<float*>(sums_.get()); }
  float* staging() const { return static_cast<float*>(staging_.get()); }
  Executor& train() const { return runner_.executor(DeviceRunner::kTrain); }
  Status Begin(DeviceRunner::Program program);

  Gpu* gpu_;
  const ModelPlan* plan_;
  DeviceRunner runner_;
  GpuBuffer results_{gpu_, Gpu::Memory::kFixed};
  GpuBuffer host_results_{gpu_, Gpu::Memory::kPinned};  // Or the predictions.
  // The summand, and one more float that flags sums which are not finite.
  Gpu::Reserved sums_;
  Gpu::Reserved staging_;

  Range rows_;
  std::vector<size_t> table_offsets_;
  float* row_gradients_ = nullptr;
};

}  // namespace oarlock
