// Ops that make values from nothing, and the marks for feeds and fetches.
#pragma once

#include "framework/op.h"

namespace oarlock {

struct FillConstantOp {
  enum : uint8_t { kShape, kValue };
};
struct FillAnyLikeOp {
  enum : uint8_t { kValue };
};
struct UniformRandomOp {
  enum : uint8_t { kShape, kMin, kMax, kSeed };
};

void AddFillOps(OpRegistry& registry);

}  // namespace oarlock
