// The batch goes up while the trainer pulls its rows. The dense gradients are summed in buckets
// while the backward pass goes on and the trainer pushes, and the dense update runs during the next
// pull. The host waits twice: for the rows' gradients, and for the step's totals.
#include "engine/gpu_replica.h"

#include <deque>

#include "base/simd.h"
#include "engine/gpu_share.h"

namespace oarlock {
namespace {

class GpuReplica final : public Replica {
 public:
  GpuReplica(const ModelPlan* plan, DenseState dense) : plan_(plan), dense_(std::move(dense)) {}

  ~GpuReplica() override {
    // The others may still copy from the first one's pinned memory.
    while (!shares_.empty()) shares_.pop_back();
  }

  Status Start(const OpRegistry& registry, std::vector<std::unique_ptr<Gpu>> gpus,
               size_t bucket_floats) {
    for (std::unique_ptr<Gpu>& gpu : gpus) {
      GpuShare& share = shares_.emplace_back(std::move(gpu), plan_, &dense_);
      OARLOCK_TRY(share.Start(registry));
      summands_.push_back(share.summand());
    }
    buckets_ = shares_[0].PlanBuckets(bucket_floats);
    return OkStatus();
  }

  Status Prepare(const StepInput& input) override {
    FindTableOffsets(*plan_, input, table_offsets_);
    return Stage(input, {0, input.batch.rows()});
  }

  std::span<float> rows(size_t t) override { return TablePart(shares_[0].pulled(), t); }
  std::span<float> row_gradients(size_t t) override {
    return TablePart(shares_[0].row_gradients(), t);
  }

  Status Predict(const StepInput& input, Range range, std::span<float> predictions) override {
    OARLOCK_TRY(Restage(input, range));
    OARLOCK_TRY(ForEach(&GpuShare::QueuePredictions, shares_[0].pulled()));
    return ForEach(&GpuShare::AwaitPredictions, predictions);
  }

  StatusOr<bool> Backward(const StepInput& input, Range range, Collective* collective) override {
    OARLOCK_TRY(Restage(input, range));
    OARLOCK_TRY(ForEach(&GpuShare::BeginBackward, shares_[0].pulled()));
    for (const Bucket& bucket : buckets_) {
      OARLOCK_TRY(ForEach(&GpuShare::Fill, bucket));
      OARLOCK_TRY(collective != nullptr ? collective->Begin(summands_, bucket.stretches)
                                        : OkStatus());
    }
    OARLOCK_TRY(ForEach(&GpuShare::FinishBackward));
    bool finite = true;
    float* sums = shares_[0].row_gradients();
    for (GpuShare& share : shares_) {
      OARLOCK_ASSIGN(const bool own_finite, share.AwaitBackward());
      finite &= own_finite;
      if (share.row_gradients() == sums) continue;
      simd::Accumulate(sums, share.row_gradients(), table_offsets_.back());
      finite &= simd::AllFinite(sums, table_offsets_.back());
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
      Range part = Range::Part(rows.size(), shares_.size(), i);
      // Batch norm's statistics are those of the whole lane.
      if (plan_->placement.measures_batches()) part = {0, i == 0 ? rows.size() : 0};
      OARLOCK_TRY(shares_[i].Stage(input, {rows.begin + part.begin, rows.begin + part.end},
                                   table_offsets_));
    }
    return OkStatus();
  }

  Status Restage(const StepInput& input, Range rows) {
    return rows == staged_ ? OkStatus() : Stage(input, rows);
  }

  std::span<float> TablePart(float* all_tables, size_t t) const {
    return {all_tables + table_offsets_[t], all_tables + table_offsets_[t + 1]};
  }

  const ModelPlan* plan_;
  DenseState dense_;  // As it was when last asked for.
  std::deque<GpuShare> shares_;
  std::vector<Summand> summands_;
  std::vector<Bucket> buckets_;
  std::vector<size_t> table_offsets_;
  Range staged_;
};

}  // namespace

StatusOr<std::unique_ptr<Replica>> MakeGpuReplica(const OpRegistry* registry, const ModelPlan* plan,
                                                  DenseState dense,
                                                  std::vector<std::unique_ptr<Gpu>> gpus,
                                                  size_t bucket_floats) {
  auto replica = std::make_unique<GpuReplica>(plan, std::move(dense));
  OARLOCK_TRY(replica->Start(*registry, std::move(gpus), bucket_floats));
  return replica;
}

}  // namespace oarlock
