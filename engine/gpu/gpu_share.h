#pragma once

#include <memory>
#include <vector>

#include "engine/gpu/gpu_dense.h"
#include "engine/gpu/gpu_feeds.h"
#include "engine/step/replica.h"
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
  // The arguments must outlive the share.
  GpuShare(Gpu* gpu, const ModelPlan* plan, DenseState* dense);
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
  Status AwaitPredictions(std::span<float> predictions);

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
  StatusOr<std::span<const float>> AwaitSums();

  Status Apply(const Update& update) { return dense_.Apply(update, sums()); }
  Status QueueWeights() { return dense_.QueueWeights(); }
  Status AwaitDense() { return dense_.Download(); }

 private:
  // The results of a backward pass.
  enum : uint8_t { kLoss, kBroken, kResultFloats };

  float* sums() const { return static_cast<float*>(sums_.get()); }
  float* staging() const { return static_cast<float*>(staging_.get()); }
  void Begin(Executor& executor, const PlannedProgram& planned);

  Gpu* gpu_;
  const ModelPlan* plan_;
  GpuDense dense_;
  GpuFeeds feeds_{gpu_};
  GpuBuffer results_{gpu_, Gpu::Memory::kFixed};
  GpuBuffer host_results_{gpu_, Gpu::Memory::kPinned};  // Or the predictions.
  // The summand, and one more float that flags sums which are not finite.
  Gpu::Reserved sums_;
  Gpu::Reserved staging_;

  Scope scope_;
  std::vector<Tensor*> tables_;  // In scope_.
  Arena scratch_{gpu_};
  std::unique_ptr<Executor> train_;
  std::unique_ptr<Executor> predict_;

  Range rows_;
  std::vector<size_t> table_offsets_;
  float* row_gradients_ = nullptr;
};

}  // namespace oarlock
