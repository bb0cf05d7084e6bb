#include "engine/step/exact.h"

#include <atomic>

#include "base/simd.h"
#include "engine/step/forwarding_replica.h"

namespace oarlock {
namespace {

class OrderedCollective final : public HostCollective {
 public:
  OrderedCollective(std::unique_ptr<Collective> inner, int rank, int trainers, SumOrder order)
      : inner_(std::move(inner)), rank_(rank), trainers_(trainers), order_(std::move(order)) {}

 private:
  Status Sum(std::span<float> values) override {
    const size_t size = values.size();
    places_.assign(size * trainers_, 0);
    std::ranges::copy(values, &places_[rank_ * size]);
    OARLOCK_TRY(inner_->AllReduce(places_));
    const FlushDenormals as_in_a_pool;
    for (const auto& [to, from] : order_) {
      simd::Accumulate(&places_[to * size], &places_[from * size], size);
    }
    simd::CopyPlusZero(values.data(), places_.data(), size);
    return OkStatus();
  }

  std::unique_ptr<Collective> inner_;
  int rank_;
  int trainers_;
  SumOrder order_;
  std::vector<float> places_;
};

class LaneByLaneReplica final : public ForwardingReplica {
 public:
  LaneByLaneReplica(const ModelPlan* plan, std::unique_ptr<Replica> inner, ThreadPool* pool)
      : ForwardingReplica(std::move(inner)), plan_(plan), pool_(pool) {}

  Status Prepare(const StepInput& input) override {
    FindTableOffsets(*plan_, input, table_offsets_);
    return inner().Prepare(input);
  }

  StatusOr<std::span<const float>> DenseSums() override {
    return std::span<const float>(stack_[0].values).first(plan_->dense_floats());
  }

  Status Predict(const StepInput& input, Range range, std::span<float> predictions) override {
    for (int lane = 0; lane < std::ssize(input.batch.lane_ends); ++lane) {
      OARLOCK_TRY(inner().Predict(input, PartInLane(input.batch, lane, range), predictions));
    }
    return OkStatus();
  }

  StatusOr<bool> Backward(const StepInput& input, Range range, Collective* collective) override {
    if (collective == nullptr) return inner().Backward(input, range, nullptr);
    const auto fill = [&](int lane, Sum& sum) {
      return RunLane(input, PartInLane(input.batch, lane, range), sum.values);
    };
    const auto lanes = static_cast<int>(input.batch.lane_ends.size());
    stack_.resize(StackDepth(lanes), {pool_});
    OARLOCK_TRY(SumBranch<Sum>(0, lanes, stack_, fill));
    std::atomic<bool> finite = true;
    const auto finish = [&](float* to, const float* from, size_t count) {
      pool_->RunRanges(count, kFloatsPerTask, [&](Range part) {
        simd::CopyPlusZero(to + part.begin, from + part.begin, part.size());
        if (!simd::AllFinite(to + part.begin, part.size())) finite = false;
      });
    };
    float* total = stack_[0].values.data();
    finish(total, total, ReducedFloats(*plan_));
    for (size_t t = 0; t < input.tables.size(); ++t)
      finish(row_gradients(t).data(), total + TableStart(t), row_gradients(t).size());
    return finite.load();
  }

  StatusOr<StepTotals> Reduce(Collective& collective, bool pause) override {
    const std::span sums = std::span(stack_[0].values).first(ReducedFloats(*plan_));
    sums[plan_->dense_floats() + StepTotals::kPause] = pause ? 1 : 0;
    OARLOCK_TRY(collective.AllReduce(sums));
    CallbackCollective give([&](std::span<float> values) {
      std::ranges::copy(sums, values.begin());
      return OkStatus();
    });
    return inner().Reduce(give, pause);
  }

 private:
  // The reduced values, then each table's gradients.
  struct Sum {
    void Take(const Sum& other) {
      pool->RunRanges(values.size(), kFloatsPerTask, [&](Range part) {
        simd::Accumulate(&values[part.begin], &other.values[part.begin], part.size());
      });
    }
    ThreadPool* pool;
    std::vector<float> values;
  };

  size_t TableStart(size_t t) const { return ReducedFloats(*plan_) + table_offsets_[t]; }

  Status RunLane(const StepInput& input, Range lane, std::vector<float>& sum) {
    sum.resize(TableStart(input.tables.size()));
    CallbackCollective take([&](std::span<float> values) {
      std::ranges::copy(values, sum.begin());
      return OkStatus();
    });
    OARLOCK_TRY(inner().Backward(input, lane, &take).status());
    OARLOCK_TRY(inner().Reduce(take, false).status());
    for (size_t t = 0; t < input.tables.size(); ++t) {
      const std::span<const float> from = row_gradients(t);
      pool_->RunRanges(from.size(), kFloatsPerTask, [&](Range part) {
        std::copy_n(from.data() + part.begin, part.size(), sum.data() + TableStart(t) + part.begin);
      });
    }
    return OkStatus();
  }

  const ModelPlan* plan_;
  ThreadPool* pool_;
  std::vector<size_t> table_offsets_;
  std::vector<Sum> stack_;
};

}  // namespace

std::unique_ptr<Collective> SumInOrder(std::unique_ptr<Collective> inner, int rank, int trainers,
                                       SumOrder order) {
  return std::make_unique<OrderedCollective>(std::move(inner), rank, trainers, std::move(order));
}

std::unique_ptr<Replica> LaneByLane(const ModelPlan* plan, std::unique_ptr<Replica> inner,
                                    ThreadPool* pool) {
  return std::make_unique<LaneByLaneReplica>(plan, std::move(inner), pool);
}

}  // namespace oarlock
