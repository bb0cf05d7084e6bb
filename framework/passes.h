// Rewrites that make a forward block faster and keep its results, up to float rounding. They match
// patterns of plain ops, so they serve any program. The block's ops must have passed AppendOp.
#pragma once

#include "framework/program.h"

namespace oarlock {

// Lookup, sequence pool, an optional split and concats, over many features of one table, become
// one fused_embedding_pool.
void FuseEmbeddingPool(pb::BlockDesc& block);

// A matrix product or a sum of them, a bias and an optional ReLU become one fused_dense.
void FuseDense(pb::BlockDesc& block);

inline void RunPasses(pb::BlockDesc& block) {
  FuseEmbeddingPool(block);
  FuseDense(block);
}

}  // namespace oarlock
