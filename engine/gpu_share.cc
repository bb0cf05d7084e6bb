#include "engine/gpu_share.h"

#include <algorithm>
#include <numeric>

namespace oarlock {

GpuShare::GpuShare(std::unique_ptr<Gpu> gpu, const ModelPlan* plan, DenseState* dense)
    : gpu_(std::move(gpu)), plan_(plan), dense_(gpu_.get(), dense) {}

Status GpuShare::Start(const OpRegistry& registry) {
  OARLOCK_TRY(dense_.Upload());
  const Placement& placement = plan_->placement;
  for (size_t i = 0; i < placement.dense.size(); ++i) {
    scope_[placement.dense[i].name] = Tensor::View(dense_.weights(i), placement.dense[i].shape);
  }
  for (const TablePlacement& table : placement.tables) tables_.push_back(&scope_[table.name]);
  const size_t bytes = (ReducedFloats(*plan_) + 1) * sizeof(float);
  OARLOCK_ASSIGN(sums_, gpu_->Reserve(Gpu::Memory::kFixed, bytes));
  OARLOCK_ASSIGN(staging_, gpu_->Reserve(Gpu::Memory::kPinned, bytes));
  OARLOCK_ASSIGN(train_, Executor::Compile(registry, plan_->train.program, &scope_, gpu_.get()));
  OARLOCK_ASSIGN(predict_,
                 Executor::Compile(registry, plan_->predict.program, &scope_, gpu_.get()));
  return OkStatus();
}

std::vector<Bucket> GpuShare::PlanBuckets(size_t least_floats) const {
  std::vector<size_t> order(plan_->placement.dense.size());
  std::iota(order.begin(), order.end(), 0);
  const auto calls = [&](size_t i) { return train_->CallsBefore(ModelPlan::DenseFetch(i)); };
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

Status GpuShare::Stage(const StepInput& input, Range rows,
                       const std::vector<size_t>& table_offsets) {
  rows_ = rows;
  table_offsets_ = table_offsets;
  OARLOCK_TRY(pulled_.Fit(row_floats() * sizeof(float)));
  OARLOCK_TRY(results_.Fit(std::max(row_floats() + kResultFloats, rows.size() * plan_->outputs) *
                           sizeof(float)));
  for (size_t t = 0; t < tables_.size(); ++t) {
    *tables_[t] =
        Tensor::View(pulled_.device() + table_offsets[t],
                     {std::ssize(input.tables[t].keys), plan_->placement.tables[t].width});
  }
  return rows.size() > 0 ? feeds_.Upload(input.batch, rows) : OkStatus();
}

Status GpuShare::Begin(Executor& executor, const PlannedProgram& planned, const float* pulled) {
  OARLOCK_TRY(gpu_->copies().Copy(pulled_.device(), pulled, row_floats() * sizeof(float)));
  for (size_t i = 0; i < planned.feeds.size(); ++i) {
    executor.feed(i) = feeds_.Feed(planned.feeds[i]);
  }
  executor.Begin(scratch_);
  return gpu_->compute().After(gpu_->copies());
}

Status GpuShare::QueuePredictions(const float* pulled) {
  if (rows_.size() == 0) return OkStatus();
  OARLOCK_TRY(Begin(*predict_, plan_->predict, pulled));
  OARLOCK_TRY(predict_->RunUntil(predict_->calls()));
  const Tensor& out = predict_->fetch(0);
  OARLOCK_TRY(CheckPredictions(*plan_, out, rows_.size()));
  return gpu_->compute().Copy(results_.host(), out.data, out.bytes());
}

Status GpuShare::AwaitPredictions(std::span<float> predictions) {
  OARLOCK_TRY(gpu_->compute().Wait());
  std::copy_n(results_.host(), rows_.size() * plan_->outputs,
              predictions.data() + rows_.begin * plan_->outputs);
  return OkStatus();
}

Status GpuShare::BeginBackward(const float* pulled) {
  if (rows_.size() == 0) {
    OARLOCK_TRY(gpu_->Fill(sums(), static_cast<int64_t>(plan_->dense_floats()), 0));
    return gpu_->Fill(results_.device(), static_cast<int64_t>(row_floats() + kResultFloats), 0);
  }
  OARLOCK_TRY(gpu_->Fill(results_.device() + row_floats(), kResultFloats, 0));
  return Begin(*train_, plan_->train, pulled);
}

Status GpuShare::Fill(const Bucket& bucket) {
  if (rows_.size() > 0) {
    OARLOCK_TRY(train_->RunUntil(bucket.calls));
    for (const size_t parameter : bucket.parameters) {
      const Tensor& gradient = train_->fetch(ModelPlan::DenseFetch(parameter));
      OARLOCK_TRY(gpu_->compute().Copy(sums() + plan_->dense_offsets[parameter], gradient.data,
                                       gradient.bytes()));
      OARLOCK_TRY(gpu_->FlagNonFinite(gradient.floats(), gradient.size(),
                                      results_.device() + row_floats() + kBroken));
    }
  }
  return gpu_->reductions().After(gpu_->compute());
}

Status GpuShare::FinishBackward() {
  float* results = results_.device();
  if (rows_.size() > 0) {
    OARLOCK_TRY(train_->RunUntil(train_->calls()));
    for (size_t t = 0; t < tables_.size(); ++t) {
      OARLOCK_TRY(gpu_->MergeRows(train_->fetch(plan_->TableFetch(t)), results + table_offsets_[t],
                                  scratch_));
    }
    OARLOCK_TRY(
        gpu_->compute().Copy(results + row_floats() + kLoss, train_->fetch(0).data, sizeof(float)));
    OARLOCK_TRY(gpu_->FlagNonFinite(results, static_cast<int64_t>(row_floats() + kLoss + 1),
                                    results + row_floats() + kBroken));
  }
  return gpu_->compute().Copy(results_.host(), results,
                              (row_floats() + kResultFloats) * sizeof(float));
}

StatusOr<bool> GpuShare::AwaitBackward() {
  OARLOCK_TRY(gpu_->compute().Wait());
  return results_.host()[row_floats() + kBroken] == 0;
}

Summand GpuShare::summand() const {
  return {{sums(), ReducedFloats(*plan_)}, &gpu_->reductions(), staging()};
}

Status GpuShare::QueueTotals(bool pause) {
  float* totals = staging() + plan_->dense_floats();
  totals[StepTotals::kRows] = static_cast<float>(rows_.size());
  totals[StepTotals::kLossSum] = totals[StepTotals::kRows] * results_.host()[row_floats() + kLoss];
  totals[StepTotals::kPause] = pause ? 1 : 0;
  totals[StepTotals::kFloats] = 0;
  return gpu_->reductions().Copy(sums() + plan_->dense_floats(), totals,
                                 (StepTotals::kFloats + 1) * sizeof(float));
}

StatusOr<std::span<const float>> GpuShare::AwaitSums() {
  OARLOCK_TRY(gpu_->compute().Copy(staging(), sums(), plan_->dense_floats() * sizeof(float)));
  OARLOCK_TRY(gpu_->compute().Wait());
  return std::span<const float>(staging(), plan_->dense_floats());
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
