#include "engine/exact.h"

#include <array>

#include "base/simd.h"
#include "engine/lane_sums.h"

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

class LaneByLaneReplica final : public Replica {
 public:
  LaneByLaneReplica(const ModelPlan* plan, std::unique_ptr<Replica> inner)
      : plan_(plan), inner_(std::move(inner)) {}

  Status Prepare(const StepInput& input) override { return inner_->Prepare(input); }
  std::span<float> rows(size_t table) override { return inner_->rows(table); }
  std::span<float> row_gradients(size_t table) override { return inner_->row_gradients(table); }
  Status Apply(const Update& update) override { return inner_->Apply(update); }
  Status SetWeights(std::span<const float> weights) override { return inner_->SetWeights(weights); }
  StatusOr<const DenseState*> Dense() override { return inner_->Dense(); }
  StatusOr<std::span<const float>> DenseSums() override {
    return std::span<const float>(stack_[0].values).first(plan_->dense_floats());
  }

  Status Predict(const StepInput& input, Range range, std::span<float> predictions) override {
    for (int lane = 0; lane < std::ssize(input.batch.lane_ends); ++lane) {
      OARLOCK_TRY(inner_->Predict(input, PartInLane(input.batch, lane, range), predictions));
    }
    return OkStatus();
  }

  StatusOr<bool> Backward(const StepInput& input, Range range, Collective* collective) override {
    if (collective == nullptr) return inner_->Backward(input, range, nullptr);
    const auto fill = [&](int lane, Sum& sum) { return RunLane(input, lane, sum.values); };
    OARLOCK_TRY(SumBranch<Sum>(0, static_cast<int>(input.batch.lane_ends.size()), stack_, fill));
    std::vector<float>& total = stack_[0].values;
    const FlushDenormals as_in_a_pool;
    simd::CopyPlusZero(total.data(), total.data(), total.size());
    const float* next = total.data() + ReducedFloats(*plan_);
    for (size_t t = 0; t < input.tables.size(); ++t) {
      std::copy_n(next, row_gradients(t).size(), row_gradients(t).data());
      next += row_gradients(t).size();
    }
    return simd::AllFinite(total.data(), total.size());
  }

  StatusOr<StepTotals> Reduce(Collective& collective, bool pause) override {
    const std::span sums = std::span(stack_[0].values).first(ReducedFloats(*plan_));
    sums[plan_->dense_floats() + StepTotals::kPause] = pause ? 1 : 0;
    OARLOCK_TRY(collective.AllReduce(sums));
    CallbackCollective give([&](std::span<float> values) {
      std::ranges::copy(sums, values.begin());
      return OkStatus();
    });
    return inner_->Reduce(give, pause);
  }

 private:
  // The reduced values, then each table's gradients.
  struct Sum {
    void Add(const Sum& other) {
      const FlushDenormals as_in_a_pool;
      simd::Accumulate(values.data(), other.values.data(), values.size());
    }
    std::vector<float> values;
  };

  Status RunLane(const StepInput& input, int lane, std::vector<float>& sum) {
    CallbackCollective take([&](std::span<float> values) {
      sum.assign(values.begin(), values.end());
      return OkStatus();
    });
    OARLOCK_TRY(inner_->Backward(input, LaneOf(input.batch, lane), &take).status());
    OARLOCK_TRY(inner_->Reduce(take, false).status());
    for (size_t t = 0; t < input.tables.size(); ++t) {
      sum.insert(sum.end(), row_gradients(t).begin(), row_gradients(t).end());
    }
    return OkStatus();
  }

  const ModelPlan* plan_;
  std::unique_ptr<Replica> inner_;
  std::array<Sum, kDeepestStack> stack_;
};

}  // namespace

std::unique_ptr<Collective> SumInOrder(std::unique_ptr<Collective> inner, int rank, int trainers,
                                       SumOrder order) {
  return std::make_unique<OrderedCollective>(std::move(inner), rank, trainers, std::move(order));
}

std::unique_ptr<Replica> LaneByLane(const ModelPlan* plan, std::unique_ptr<Replica> inner) {
  return std::make_unique<LaneByLaneReplica>(plan, std::move(inner));
}

}  // namespace oarlock
