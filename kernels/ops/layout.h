// Ops that join tensors and cut them apart.
#pragma once

#include "framework/op.h"

namespace oarlock {

// Both have the axis first.
struct ConcatOp {
  enum : uint8_t { kAxis };
};
struct SplitOp {
  enum : uint8_t { kAxis, kSections };
};

void AddLayoutOps(OpRegistry& registry);

}  // namespace oarlock
