#include "engine/step/ordered_collective.h"

#include <algorithm>
#include <vector>

#include "base/simd.h"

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

}  // namespace

std::unique_ptr<Collective> SumInOrder(std::unique_ptr<Collective> inner, int rank, int trainers,
                                       SumOrder order) {
  return std::make_unique<OrderedCollective>(std::move(inner), rank, trainers, std::move(order));
}

}  // namespace oarlock
