// The batch goes up while the trainer pulls its rows. The dense gradients are summed in buckets
// while the backward pass goes on and the trainer pushes, and the dense update runs during the next
// pull. The host waits twice: for the rows' gradients, and for the step's totals.
#include "engine/gpu/gpu_replica.h"

#include <deque>

#include "engine/gpu/gpu_rows.h"
#include "engine/gpu/gpu_share.h"
#include "engine/gpu/pinned_batches.h"

namespace oarlock {
namespace {

class GpuReplica final : public Replica {
 public:
  GpuReplica(const ModelPlan* plan, DenseState dense, std::vector<std::unique_ptr<Gpu>> gpus)
      : plan_(plan),
        dense_(std::move(dense)),
        gpus_(std::move(gpus)),
        batches_(PointersTo(gpus_)),
        rows_(PointersTo(gpus_)) {}

  ~GpuReplica() override {
    // The others may still copy from the first one's pinned memory.
    while (!shares_.empty()) shares_.pop_back();
  }

  Status Start(const OpRegistry& registry, size_t bucket_floats) {
    for (const std::unique_ptr<Gpu>& gpu : gpus_) {
      GpuShare& share = shares_.emplace_back(gpu.get(), plan_, &dense_);
      OARLOCK_TRY(share.Start(registry));
      summands_.push_back(share.summand());
      broken_flags_.push_back(share.broken_flag());
    }
    buckets_ = shares_[0].PlanBuckets(bucket_floats);
    return rows_.LinkGpus();
  }

  Status Prepare(const StepInput& input) override {
    FindTableOffsets(*plan_, input, table_offsets_);
    OARLOCK_TRY(batches_.Pin(input.batch));
    OARLOCK_TRY(rows_.Fit(table_offsets_.back()));
    for (size_t i = 0; i < shares_.size(); ++i)
      shares_[i].BeginStep(input, table_offsets_, rows_.rows(i), rows_.gradients(i));
    return Stage(input, {0, input.batch.rows()});
  }

  std::span<float> rows(size_t t) override { return TablePart(rows_.pulled(), t); }
  std::span<float> row_gradients(size_t t) override {
    return TablePart(rows_.summed_gradients(), t);
  }

  Status Predict(const StepInput& input, Range range, std::span<float> predictions) override {
    OARLOCK_TRY(Send(input, range));
    OARLOCK_TRY(ForEach(&GpuShare::QueuePredictions));
    return ForEach(&GpuShare::AwaitPredictions, predictions);
  }

  StatusOr<bool> Backward(const StepInput& input, Range range, Collective* collective) override {
    OARLOCK_TRY(Send(input, range));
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

  StatusOr<StepTotals> Reduce(Collective& collective, bool pause) override {
    OARLOCK_TRY(ForEach(&GpuShare::QueueTotals, pause));
    const Range totals{plan_->dense_floats(), ReducedFloats(*plan_)};
    OARLOCK_TRY(collective.Begin(summands_, {&totals, 1}));
    OARLOCK_TRY(collective.Finish(summands_));
    OARLOCK_TRY(ForEach(&GpuShare::TakeSums));
    // The first share's staging may still be feeding the others, and the last one's is free.
    return shares_.back().AwaitTotals();
  }

  StatusOr<std::span<const float>> DenseSums() override { return shares_.back().AwaitSums(); }

  Status Apply(const Update& update) override { return ForEach(&GpuShare::Apply, update); }

  StatusOr<const DenseState*> Dense() override {
    OARLOCK_TRY(shares_[0].AwaitDense());
    return &dense_;
  }

  Status SetWeights(std::span<const float> weights) override {
    std::ranges::copy(weights, dense_.weights.begin());
    return ForEach(&GpuShare::QueueWeights);
  }

 private:
  template <typename Method, typename... Arguments>
  Status ForEach(Method method, Arguments&&... arguments) {
    for (GpuShare& share : shares_) {
      OARLOCK_TRY((share.*method)(arguments...));
    }
    return OkStatus();
  }

  Status Stage(const StepInput& input, Range rows) {
    staged_ = rows;
    for (size_t i = 0; i < shares_.size(); ++i) {
      OARLOCK_TRY(shares_[i].Stage(input.batch, ShareOfGpu(*plan_, rows, shares_.size(), i)));
    }
    return OkStatus();
  }

  Status Send(const StepInput& input, Range rows) {
    OARLOCK_TRY(rows == staged_ ? OkStatus() : Stage(input, rows));
    return rows_.Send();
  }

  std::span<float> TablePart(float* all_tables, size_t t) const {
    return {all_tables + table_offsets_[t], all_tables + table_offsets_[t + 1]};
  }

  const ModelPlan* plan_;
  DenseState dense_;  // As it was when last asked for.
  std::vector<std::unique_ptr<Gpu>> gpus_;
  PinnedBatches batches_;
  GpuRows rows_;
  std::deque<GpuShare> shares_;
  std::vector<float*> broken_flags_;
  std::vector<Summand> summands_;
  std::vector<Bucket> buckets_;
  std::vector<size_t> table_offsets_;
  Range staged_;
};

}  // namespace

Range ShareOfGpu(const ModelPlan& plan, Range rows, size_t gpus, size_t index) {
  // Batch norm's statistics are those of the whole lane.
  if (plan.placement.measures_batches()) return index == 0 ? rows : Range{};
  const Range part = Range::Part(rows.size(), gpus, index);
  return {rows.begin + part.begin, rows.begin + part.end};
}

std::vector<Gpu*> PointersTo(const std::vector<std::unique_ptr<Gpu>>& gpus) {
  std::vector<Gpu*> pointers(gpus.size());
  std::ranges::transform(gpus, pointers.begin(), [](const auto& gpu) { return gpu.get(); });
  return pointers;
}

StatusOr<std::unique_ptr<Replica>> MakeGpuReplica(const OpRegistry* registry, const ModelPlan* plan,
                                                  DenseState dense,
                                                  std::vector<std::unique_ptr<Gpu>> gpus,
                                                  size_t bucket_floats) {
  auto replica = std::make_unique<GpuReplica>(plan, std::move(dense), std::move(gpus));
  OARLOCK_TRY(replica->Start(*registry, bucket_floats));
  return replica;
}

}  // namespace oarlock
