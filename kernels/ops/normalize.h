// Softmax, batch norm and dropout.
#pragma once

#include "base/random.h"
#include "kernels/ops/shape_checks.h"
#include "kernels/scalar_math.h"

namespace oarlock {

struct SoftmaxOp {
  enum : uint8_t { kAxis };
  // X, with the axis in the middle.
  static Folded Fold(const OpContext& op, const Tensor& x) {
    const size_t axis = AxisOf(x, op.Attr<int32_t>(kAxis));
    return Folded::Of(x.shape, axis, axis + 1);
  }
};

struct BatchNormOp {
  enum : uint8_t { kX, kScale, kBias, kMean, kVariance };
  enum : uint8_t { kY, kMeanOut, kVarianceOut, kSavedMean, kSavedVariance };
  enum : uint8_t { kMomentum, kEpsilon, kIsTest, kUseGlobalStats, kDataLayout };
  // X, with the channels in the middle.
  static Folded Fold(const OpContext& op) { return Folded::Of(op.In(kX).shape, 1, 2); }
  // Whether X is normalized by its own statistics. An empty one has none.
  static bool UsesBatch(const OpContext& op) {
    return !op.Attr<bool>(kIsTest) && !op.Attr<bool>(kUseGlobalStats) && op.In(kX).size() > 0;
  }
};

struct DropoutOp {
  enum : uint8_t { kX, kRowSeeds };
  enum : uint8_t { kOut, kMask };
  enum : uint8_t { kProbability, kIsTest, kImplementation, kSeed, kRun };
};

// The factors of a dropout's mask. They are the same on every device.
struct DropoutMask {
  static DropoutMask Of(const OpContext& op);

  OARLOCK_ANYWHERE float At(int64_t index) const {
    return OfRun(index / width, index % width / run);
  }
  OARLOCK_ANYWHERE float OfRun(int64_t row, int64_t number) const {
    return Factor(RandomOf(row), number);
  }
  OARLOCK_ANYWHERE Random RandomOf(int64_t row) const {
    return Random({seed, static_cast<uint64_t>(row_seeds != nullptr ? row_seeds[row] : row)});
  }
  OARLOCK_ANYWHERE float Factor(Random random, int64_t number) const {
    random.Skip(number);
    return random.Uniform(0, 1) < dropped ? 0 : kept_factor;
  }

  const int64_t* row_seeds;
  uint64_t seed;
  int64_t width;
  int64_t run;
  float dropped;
  float kept_factor;
};

void AddNormalizeOps(OpRegistry& registry);

}  // namespace oarlock
