#include "engine/gpu/gpu_share.h"

#include <algorithm>
#include <numeric>

#include "engine/gpu/gpu_feeder.h"

namespace oarlock {

GpuShare::GpuShare(Gpu* gpu, const ModelPlan* plan, Scope weights)
    : gpu_(gpu),
      plan_(plan),
      runner_(plan, gpu, std::make_unique<GpuFeeder>(gpu), std::move(weights), Tiling()) {}

Status GpuShare::Start(const OpRegistry& registry) {
  const size_t bytes = (DenseSumFloats(*plan_) + 1) * sizeof(float);
  OARLOCK_ASSIGN(sums_, gpu_->Reserve(Gpu::Memory::kFixed, bytes));
  OARLOCK_ASSIGN(staging_, gpu_->Reserve(Gpu::Memory::kPinned, bytes));
  OARLOCK_TRY(results_.Fit(kResultFloats * sizeof(float)));
  return runner_.CompileForTraining(registry);
}

std::vector<Bucket> GpuShare::PlanBuckets(size_t least_floats) const {
  std::vector<size_t> order(plan_->placement.dense.size());
  std::iota(order.begin(), order.end(), 0);
  const auto calls = [&](size_t i) { return train().CallsBefore(ModelPlan::DenseFetch(i)); };
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(calls(i), i); });
  std::vector<Bucket> buckets;
  size_t floats = least_floats;
  for (const size_t parameter : order) {
    if (floats >= least_floats) {
      buckets.emplace_back();
      floats = 0;
    }
    Bucket& bucket = buckets.back();
    const Range stretch{plan_->dense_offsets[parameter], plan_->dense_offsets[parameter + 1]};
    bucket.calls = calls(parameter);
    bucket.parameters.push_back(parameter);
    bucket.stretches.push_back(stretch);
    floats += stretch.size();
  }
  return buckets;
}

void GpuShare::BeginStep(const StepInput& input, const std::vector<size_t>& table_offsets,
                         float* rows, float* gradients) {
  table_offsets_ = table_offsets;
  row_gradients_ = gradients;
  runner_.SetTables(input, rows);
}

Status GpuShare::Stage(const PackedBatch& batch, Range rows) {
  rows_ = rows;
  OARLOCK_TRY(host_results_.Fit(std::max<size_t>(kResultFloats, rows.size() * plan_->outputs) *
                                sizeof(float)));
  return rows.size() > 0 ? runner_.Stage(batch, rows) : OkStatus();
}

Status GpuShare::Begin(DeviceRunner::Program program) {
  // Even with no rows, the wait for the results must cover the copies.
  return rows_.size() > 0 ? runner_.Begin(program) : gpu_->compute().After(gpu_->copies());
}

Status GpuShare::QueuePredictions() {
  OARLOCK_TRY(Begin(DeviceRunner::kPredict));
  if (rows_.size() == 0) return OkStatus();
  Executor& predict = runner_.executor(DeviceRunner::kPredict);
  OARLOCK_TRY(predict.RunUntil(predict.calls()));
  OARLOCK_ASSIGN(const Tensor* out, runner_.Predictions(rows_));
  return gpu_->compute().Copy(host_results_.get(), out->data, out->bytes());
}

Status GpuShare::AwaitPredictions(float* predictions) {
  OARLOCK_TRY(gpu_->compute().Wait());
  std::copy_n(host_results_.get(), rows_.size() * plan_->outputs,
              predictions + rows_.begin * plan_->outputs);
  return OkStatus();
}

Status GpuShare::BeginBackward() {
  OARLOCK_TRY(gpu_->Fill(results_.get(), kResultFloats, 0));
  OARLOCK_TRY(Begin(DeviceRunner::kTrain));
  if (rows_.size() > 0) return OkStatus();
  OARLOCK_TRY(gpu_->Fill(sums(), static_cast<int64_t>(plan_->dense_floats()), 0));
  return gpu_->Fill(row_gradients_, static_cast<int64_t>(table_offsets_.back()), 0);
}

Status GpuShare::Fill(const Bucket& bucket) {
  if (rows_.size() > 0) {
    OARLOCK_TRY(train().RunUntil(bucket.calls));
    for (const size_t parameter : bucket.parameters) {
      const Tensor& gradient = train().fetch(ModelPlan::DenseFetch(parameter));
      OARLOCK_TRY(gpu_->CopyAndFlag(sums() + plan_->dense_offsets[parameter], gradient.floats(),
                                    gradient.size(), broken_flag()));
    }
  }
  return gpu_->reductions().After(gpu_->compute());
}

Status GpuShare::FinishBackward() {
  if (rows_.size() == 0) return OkStatus();
  OARLOCK_TRY(train().RunUntil(train().calls()));
  for (size_t t = 0; t < plan_->placement.tables.size(); ++t) {
    OARLOCK_TRY(gpu_->MergeRows(train().fetch(plan_->TableFetch(t)),
                                row_gradients_ + table_offsets_[t], runner_.scratch()));
  }
  return gpu_->CopyAndFlag(results_.get() + kLoss, train().fetch(0).floats(), 1, broken_flag());
}

Status GpuShare::QueueResults() {
  return gpu_->compute().Copy(host_results_.get(), results_.get(), kResultFloats * sizeof(float));
}

StatusOr<bool> GpuShare::AwaitResults() {
  OARLOCK_TRY(gpu_->compute().Wait());
  return host_results_.get()[kBroken] == 0;
}

Summand GpuShare::summand() const {
  return {{sums(), DenseSumFloats(*plan_)}, &gpu_->reductions(), staging()};
}

Status GpuShare::QueueTotals(bool pause) {
  float* totals = staging() + plan_->dense_floats();
  totals[StepTotals::kRows] = static_cast<float>(rows_.size());
  totals[StepTotals::kLossSum] = totals[StepTotals::kRows] * host_results_.get()[kLoss];
  totals[StepTotals::kPause] = pause ? 1 : 0;
  totals[StepTotals::kFloats] = 0;
  return gpu_->reductions().Copy(sums() + plan_->dense_floats(), totals,
                                 (StepTotals::kFloats + 1) * sizeof(float));
}

StatusOr<StepTotals> GpuShare::AwaitTotals() {
  const std::span summed = summand().values;
  OARLOCK_TRY(gpu_->FlagNonFinite(sums(), std::ssize(summed), sums() + summed.size()));
  float* totals = staging() + plan_->dense_floats();
  OARLOCK_TRY(gpu_->compute().Copy(totals, sums() + plan_->dense_floats(),
                                   (StepTotals::kFloats + 1) * sizeof(float)));
  OARLOCK_TRY(gpu_->compute().Wait());
  return StepTotals::Read(totals, totals[StepTotals::kFloats] == 0);
}

}  // namespace oarlock
