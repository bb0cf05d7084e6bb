#include "engine/gpu/gpu_runners.h"

namespace oarlock {

Range ShareOfGpu(const ModelPlan& plan, Range rows, size_t gpus, size_t index) {
  // An op's statistics are those of the whole lane.
  if (plan.placement.measures_batches()) return index == 0 ? rows : Range{};
  const Range part = Range::Part(rows.size(), gpus, index);
  return {rows.begin + part.begin, rows.begin + part.end};
}

GpuRunners::GpuRunners(const ModelPlan* plan, const std::vector<Gpu*>& gpus, ThreadPool* pool,
                       bool exact)
    : RunnerGroup(plan, pool, /*workers=*/1, exact), gpus_(gpus), batches_(gpus), rows_(gpus) {}

GpuRunners::~GpuRunners() {
  // The others may still copy from the first one's pinned memory.
  while (!shares_.empty()) shares_.pop_back();
}

Status GpuRunners::Start(const OpRegistry& registry, std::vector<Scope> weights,
                         size_t bucket_floats) {
  for (size_t i = 0; i < gpus_.size(); ++i) {
    GpuShare& share = shares_.emplace_back(gpus_[i], &plan(), std::move(weights[i]));
    OARLOCK_TRY(share.Start(registry));
    summands_.push_back(share.summand());
    broken_flags_.push_back(share.broken_flag());
  }
  buckets_ = shares_[0].PlanBuckets(bucket_floats);
  return rows_.LinkGpus();
}

template <typename Method, typename... Arguments>
Status GpuRunners::ForEach(Method method, const Arguments&... arguments) {
  for (GpuShare& share : shares_) {
    OARLOCK_TRY((share.*method)(arguments...));
  }
  return OkStatus();
}

Status GpuRunners::BeginStep(const StepInput& input) {
  OARLOCK_TRY(batches_.Pin(input.batch));
  OARLOCK_TRY(rows_.Fit(table_offsets().back()));
  for (size_t i = 0; i < shares_.size(); ++i)
    shares_[i].BeginStep(input, table_offsets(), rows_.rows(i), rows_.gradients(i));
  return Stage(input, {0, input.batch.rows()});
}

Status GpuRunners::Stage(const StepInput& input, Range rows) {
  staged_ = rows;
  for (size_t i = 0; i < shares_.size(); ++i) {
    OARLOCK_TRY(shares_[i].Stage(input.batch, ShareOfGpu(plan(), rows, shares_.size(), i)));
  }
  return OkStatus();
}

Status GpuRunners::Send(const StepInput& input, Range rows) {
  OARLOCK_TRY(rows == staged_ ? OkStatus() : Stage(input, rows));
  return rows_.Send();
}

Status GpuRunners::PredictRows(int /*worker*/, const StepInput& input, Range rows,
                               float* predictions) {
  OARLOCK_TRY(Send(input, rows));
  OARLOCK_TRY(ForEach(&GpuShare::QueuePredictions));
  return ForEach(&GpuShare::AwaitPredictions, predictions);
}

StatusOr<bool> GpuRunners::Backward(const StepInput& input, Range rows, Collective* collective) {
  OARLOCK_TRY(Send(input, rows));
  OARLOCK_TRY(ForEach(&GpuShare::BeginBackward));
  for (const Bucket& bucket : buckets_) {
    OARLOCK_TRY(ForEach(&GpuShare::Fill, bucket));
    OARLOCK_TRY(collective != nullptr ? collective->Begin(summands_, bucket.stretches)
                                      : OkStatus());
  }
  OARLOCK_TRY(ForEach(&GpuShare::FinishBackward));
  OARLOCK_TRY(rows_.Collect(broken_flags_));
  OARLOCK_TRY(ForEach(&GpuShare::QueueResults));
  bool finite = true;
  for (GpuShare& share : shares_) {
    OARLOCK_ASSIGN(const bool own_finite, share.AwaitResults());
    finite &= own_finite;
  }
  return finite;
}

StatusOr<std::span<float>> GpuRunners::SumDenseOnHost() {
  OARLOCK_TRY(ForEach(&GpuShare::QueueTotals, /*pause=*/false));
  return SumOnHost(summands_);
}

StatusOr<StepTotals> GpuRunners::FinishAllReduce(Collective& collective, bool pause) {
  OARLOCK_TRY(ForEach(&GpuShare::QueueTotals, pause));
  const Range totals{plan().dense_floats(), DenseSumFloats(plan())};
  OARLOCK_TRY(collective.Begin(summands_, {&totals, 1}));
  OARLOCK_TRY(collective.Finish(summands_));
  OARLOCK_TRY(ForEach(&GpuShare::TakeSums));
  // The first share's staging may still be feeding the others, and the last one's is free.
  return shares_.back().AwaitTotals();
}

Status GpuRunners::ComputeGradients(int /*worker*/, const StepInput& input, Range rows,
                                    StepSums& sums) {
  OARLOCK_TRY(Backward(input, rows, nullptr).status());
  OARLOCK_ASSIGN(const std::span<float> dense, SumDenseOnHost());
  sums.Assign(dense.data(), row_gradients(), pool());
  return OkStatus();
}

}  // namespace oarlock
