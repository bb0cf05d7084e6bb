#pragma once

#include <deque>
#include <vector>

#include "engine/gpu/gpu_rows.h"
#include "engine/gpu/gpu_share.h"
#include "engine/gpu/pinned_batches.h"
#include "engine/step/runner_group.h"

namespace oarlock {

// Those of `rows` that go to GPU number `index`.
Range ShareOfGpu(const ModelPlan& plan, Range rows, size_t gpus, size_t index);

// A trainer's GPUs as one worker, which gives each of them an equal share of its rows. The dense
// gradients can be all-reduced in buckets while the backward pass goes on.
class GpuRunners final : public RunnerGroup {
 public:
  // The pointers must outlive it. Rows that go by lane are copied to their sums on `pool`.
  GpuRunners(const ModelPlan* plan, const std::vector<Gpu*>& gpus, ThreadPool* pool, bool exact);
  ~GpuRunners() override;

  // Call it first, with the dense weights of each GPU.
  Status Start(const OpRegistry& registry, std::vector<Scope> weights, size_t bucket_floats);

  // Runs the training program, and returns whether the loss and the gradients are finite. It waits
  // once, for the rows' gradients. Unless `collective` is null, it begins on each bucket there.
  StatusOr<bool> Backward(const StepInput& input, Range rows, Collective* collective);
  // In host memory, summed over the GPUs.
  float* row_gradients() const { return rows_.summed_gradients(); }
  // The dense sums of each GPU. They have their totals only after one of the next two calls.
  std::span<const Summand> summands() const { return summands_; }
  StatusOr<std::span<float>> SumDenseOnHost();
  // Finishes what Backward began, and waits once more.
  StatusOr<StepTotals> FinishAllReduce(Collective& collective, bool pause);

  Status ComputeGradients(int worker, const StepInput& input, Range rows, StepSums& sums) override;

 private:
  StatusOr<float*> FitRows(size_t floats) override { return rows_.FitPulled(floats); }
  Status BeginStep(const StepInput& input) override;
  Status PredictRows(int worker, const StepInput& input, Range rows, float* predictions) override;

  template <typename Method, typename... Arguments>
  Status ForEach(Method method, const Arguments&... arguments);
  Status Stage(const StepInput& input, Range rows);
  // Starts `rows` and the pulled rows on their way, unless they are already.
  Status Send(const StepInput& input, Range rows);

  std::vector<Gpu*> gpus_;
  PinnedBatches batches_;
  GpuRows rows_;
  std::deque<GpuShare> shares_;
  std::vector<float*> broken_flags_;
  std::vector<Summand> summands_;
  std::vector<Bucket> buckets_;
  Range staged_;
};

}  // namespace oarlock
