#include "kernels/ops/fill.h"

#include <algorithm>

#include "base/random.h"
#include "kernels/cpu/kernels.h"

namespace oarlock::cpu {
namespace {

template <int kValue>
Status Fill(const OpContext& op) {
  std::fill_n(op.Out().floats(), op.Out().size(), op.Attr<float>(kValue));
  return OkStatus();
}

Status UniformRandom(const OpContext& op) {
  Random random({static_cast<uint32_t>(op.Attr<int32_t>(UniformRandomOp::kSeed))});
  const float low = op.Attr<float>(UniformRandomOp::kMin);
  const float high = op.Attr<float>(UniformRandomOp::kMax);
  std::generate_n(op.Out().floats(), op.Out().size(), [&] { return random.Uniform(low, high); });
  return OkStatus();
}

}  // namespace

void AddFillKernels(OpRegistry& registry) {
  AddKernels(registry, {{"fill_constant", Fill<FillConstantOp::kValue>},
                        {"fill_any_like", Fill<FillAnyLikeOp::kValue>},
                        {"uniform_random", UniformRandom}});
}

}  // namespace oarlock::cpu
