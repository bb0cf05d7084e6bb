// Embedding lookup and pooling over sequences.
#pragma once

#include <absl/functional/function_ref.h>

#include "framework/op.h"
#include "kernels/ops/matmul.h"

namespace oarlock {

struct LookupTableOp {
  enum : uint8_t { kW, kIds };
  enum : uint8_t { kIsSparse, kIsDistributed };
};
// These have the kind of pooling first.
struct SequencePoolOp {
  enum : uint8_t { kPoolType };
};
struct FusedEmbeddingPoolOp {
  enum : uint8_t { kW, kIds };
  enum : uint8_t { kPoolType, kSections };
};

struct FusedFieldsOp {
  enum : uint8_t { kW, kIds, kProjection };
  enum : uint8_t { kProjected, kPairwise, kFirstOrder, kSum };
  enum : uint8_t { kPoolType };
};

struct FusedProjectionsOp {
  enum : uint8_t { kW, kIds, kProjection, kX };
  enum : uint8_t { kPoolType };

  // The part of the op, and of its gradient, that is plain products on any device. The second sets
  // the gradients of X, and the rows of the projections' gradients that X meets.
  using Multiplier = absl::FunctionRef<Status(const Gemm&)>;
  static Status AddProductsOfX(const OpContext& op, Multiplier multiply);
  static Status MultiplyBackToX(const OpContext& op, Multiplier multiply);
};

inline bool PoolsByAverage(const OpContext& op) { return op.Attr<std::string>(0) == "AVERAGE"; }

// The other kinds of pooling pick one element.
inline bool PoolsByAdding(const OpContext& op) {
  return PoolsByAverage(op) || op.Attr<std::string>(0) == "SUM";
}

inline Status IdOutsideTable(int64_t id, int64_t height) {
  return Mistake("id ", id, " is outside a table of ", Count(height, "row"));
}

void AddEmbeddingOps(OpRegistry& registry);

}  // namespace oarlock
