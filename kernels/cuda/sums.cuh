// Sums in a fixed order, of terms that are computed on the way.
#pragma once

#include "kernels/cuda/launch.cuh"

namespace oarlock::cuda {

struct Stored {
  OARLOCK_KERNEL float operator()(int64_t i) const { return values[i]; }
  const float* values;
};

// One pass, which leaves one sum for kTerms terms. Those lie `parts` apart, so that neighbouring
// indices read neighbouring memory even when `inner` is 1.
template <typename Term>
struct PartialSums {
  static constexpr int64_t kTerms = 32;

  OARLOCK_KERNEL void operator()(int64_t i) const {
    const int64_t step = parts * folded.inner;
    const int64_t size = folded.middle * folded.inner;
    const int64_t first = i / step * size + i % step;
    float sum = 0;
    const int64_t terms = (size - i % step + step - 1) / step;
    const auto read = [&](int64_t k) { return term(first + k * step); };
    const auto add = [&](int64_t k, float value) {
      sum += value;
      if (kept != nullptr) kept[first + k * step] = value;
    };
    if (terms > 8) {
      ReadThenUse<16>(terms, read, add);
    } else {
      ReadThenUse<4>(terms, read, add);
    }
    sums[i] = sum * factor;
  }

  Term term;
  Folded folded;
  int64_t parts;
  float factor;
  float* sums;
  float* kept;
};

// As SumMiddle, of the values term(i). Unless `kept` is null, they are also written there.
template <typename Term>
Status SumTerms(const OpContext& op, Term term, Folded folded, float* out, float factor = 1,
                float* kept = nullptr) {
  using Pass = PartialSums<Term>;
  const int64_t parts = std::max<int64_t>((folded.middle + Pass::kTerms - 1) / Pass::kTerms, 1);
  const int64_t count = folded.outer * parts * folded.inner;
  if (parts == 1) return Launch(op, count, Pass{term, folded, parts, factor, out, kept});
  OARLOCK_ASSIGN(float* sums, op.Scratch<float>(count));
  OARLOCK_TRY(Launch(op, count, Pass{term, folded, parts, 1, sums, kept}));
  return SumMiddle(op, sums, {folded.outer, parts, folded.inner}, out, factor);
}

// out[middle] is the sum of term(i) along the outer and the inner axis.
template <typename Term>
Status SumAroundMiddle(const OpContext& op, Term term, Folded folded, float* out) {
  const auto [outer, middle, inner] = folded;
  OARLOCK_ASSIGN(float* sums, inner == 1 ? out : op.Scratch<float>(middle * inner));
  OARLOCK_TRY(SumTerms(op, term, {1, outer, middle * inner}, sums));
  return inner == 1 ? OkStatus() : SumMiddle(op, sums, {middle, inner, 1}, out);
}

}  // namespace oarlock::cuda
