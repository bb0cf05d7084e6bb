// Rewrites that make a forward block faster and keep its results, up to float rounding. They match
// patterns of plain ops, so they serve any program. The block's ops must have passed AppendOp, and
// those with child blocks must list what they use.
#pragma once

#include "framework/program.h"

namespace oarlock {

// Lookup, sequence pool, an optional split and concats, over many features of one table, become
// one fused_embedding_pool.
void FuseEmbeddingPool(pb::BlockDesc& block);

// A matrix product or a sum of them, a bias and an optional ReLU become one fused_dense.
void FuseDense(pb::BlockDesc& block);

// A fused_embedding_pool of vectors and weights, where the vectors feed only a pairwise term and
// one product, and the weights only their sum, becomes a fused_fields.
void FuseFields(pb::BlockDesc& block);

// The products of a fused_embedding_pool's only output, or of a concat that starts with it, become
// one fused_projections. The pool stays if other ops read its vectors.
void FuseProjections(pb::BlockDesc& block);

// The concat of two matrices, their difference and their product, which attention scores, becomes
// one fused_comparison.
void FuseComparison(pb::BlockDesc& block);

// The elementwise product of two matrices plus a third, as in a cross layer, becomes one
// fused_multiply_add.
void FuseMultiplyAdd(pb::BlockDesc& block);

inline void RunPasses(pb::BlockDesc& block) {
  FuseEmbeddingPool(block);
  FuseDense(block);
  FuseFields(block);
  FuseProjections(block);
  FuseComparison(block);
  FuseMultiplyAdd(block);
}

}  // namespace oarlock
