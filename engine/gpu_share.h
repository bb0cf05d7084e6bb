#pragma once

#include <memory>
#include <vector>

#include "engine/gpu_dense.h"
#include "engine/gpu_feeds.h"
#include "engine/replica.h"
#include "framework/executor.h"

namespace oarlock {

// Dense gradients that are all-reduced together, once the program has made `calls` calls.
struct Bucket {
  size_t calls = 0;
  std::vector<size_t> parameters;
  std::vector<Range> stretches;  // Of the summed array.
};

// One GPU's share of a trainer's steps. Only the methods named Await wait for the GPU, so a trainer
// can keep several busy from one thread.
class GpuShare {
 public:
  // `plan` and `dense` must outlive the share.
  GpuShare(std::unique_ptr<Gpu> gpu, const ModelPlan* plan, DenseState* dense);
  ~GpuShare() { gpu_->Drain(); }

  Status Start(const OpRegistry& registry);
  // In the order of the backward pass. All but the last have at least `least_floats`.
  std::vector<Bucket> PlanBuckets(size_t least_floats) const;

  // Starts a step on `rows` of the batch. Its pulled rows will lie at `table_offsets`.
  Status Stage(const StepInput& input, Range rows, const std::vector<size_t>& table_offsets);
  // Pinned room for the pulled rows of all tables.
  float* pulled() const { return pulled_.host(); }

  Status QueuePredictions(const float* pulled);
  Status AwaitPredictions(std::span<float> predictions);

  Status BeginBackward(const float* pulled);
  // Runs until the bucket's gradients are in the summand, for its stream.
  Status Fill(const Bucket& bucket);
  Status FinishBackward();
  // Whether the loss and the gradients are finite.
  StatusOr<bool> AwaitBackward();
  // Laid out as the pulled rows.
  float* row_gradients() const { return results_.host(); }

  // The dense gradients, then the step's totals.
  Summand summand() const;
  Status QueueTotals(bool pause);
  // Once the collective has finished.
  Status TakeSums() { return gpu_->compute().After(gpu_->reductions()); }
  StatusOr<StepTotals> AwaitTotals();
  StatusOr<std::span<const float>> AwaitSums();

  Status Apply(const Update& update) { return dense_.Apply(update, sums()); }
  Status QueueWeights() { return dense_.QueueWeights(); }
  Status AwaitDense() { return dense_.Download(); }

 private:
  // What follows the row gradients in the results.
  enum : uint8_t { kLoss, kBroken, kResultFloats };

  float* sums() const { return static_cast<float*>(sums_.get()); }
  float* staging() const { return static_cast<float*>(staging_.get()); }
  size_t row_floats() const { return table_offsets_.back(); }
  Status Begin(Executor& executor, const PlannedProgram& planned, const float* pulled);

  std::unique_ptr<Gpu> gpu_;
  const ModelPlan* plan_;
  GpuDense dense_;
  GpuFeeds feeds_{gpu_.get()};
  Mirror pulled_{gpu_.get()};
  Mirror results_{gpu_.get()};
  // The summand, and one more float that flags sums which are not finite.
  Gpu::Reserved sums_;
  Gpu::Reserved staging_;

  Scope scope_;
  std::vector<Tensor*> tables_;  // In scope_.
  Arena scratch_{gpu_.get()};
  std::unique_ptr<Executor> train_;
  std::unique_ptr<Executor> predict_;

  Range rows_;
  std::vector<size_t> table_offsets_;
};

}  // namespace oarlock
