// VectorRoutines::dots and dots_grad. Field i's pairs with the fields before it lie side by side,
// from i * (i - 1) / 2 on.
#pragma once

#include "kernels/cpu/vector/lanes.h"

namespace oarlock::cpu::vector {

// The dots of one row's fields from `later` on with kLanes fields from `first` on, whose vectors
// are the columns of `earlier`. It takes kLater fields at a time, and then fewer.
template <typename Set, int kLater>
OARLOCK_INLINE void DotsWith(const float* x, int64_t fields, int64_t dim, const float* earlier,
                             int64_t first, int64_t later, float* out) {
  constexpr int64_t kLanes = Set::kLanes;
  for (; later + kLater <= fields; later += kLater) {
    typename Set::Floats dots[kLater] = {};
    for (int64_t k = 0; k < dim; ++k) {
      const auto components = Load<Set>(earlier + k * kLanes);
      OARLOCK_UNROLLED
      for (int i = 0; i < kLater; ++i)
        dots[i] = Set::MulAdd(Broadcast<Set>(x[(later + i) * dim + k]), components, dots[i]);
    }
    float* pairs = out + later * (later - 1) / 2 + first;
    OARLOCK_UNROLLED
    for (int i = 0; i < kLater; ++i) {
      Set::StoreFirst(pairs, dots[i], std::min(kLanes, later + i - first));
      pairs += later + i;
    }
  }
  if constexpr (kLater > 1) DotsWith<Set, kLater / 2>(x, fields, dim, earlier, first, later, out);
}

template <typename Set>
void Dots(const FieldVectors& x, float* out, float* scratch) {
  constexpr int64_t kLanes = Set::kLanes;
  const auto [values, rows, fields, dim] = x;
  for (int64_t row = 0; row < rows; ++row, out += fields * (fields - 1) / 2) {
    const float* own = values + row * fields * dim;
    for (int64_t first = 0; first + 1 < fields; first += kLanes) {
      for (int64_t k = 0; k < dim; k += kLanes) {
        Transpose<Set>(own + first * dim + k, dim, std::min(kLanes, fields - first),
                       std::min(kLanes, dim - k), scratch + k * kLanes, kLanes);
      }
      DotsWith<Set, 8>(own, fields, dim, scratch, first, first + 1, out);
    }
  }
}

// The gradient of one vector's worth of components, for all fields of one row.
template <typename Set, bool kPartial>
struct DotsGradStrip {
  using Floats = typename Set::Floats;

  // Sets the gradients of the fields from `later` on, and adds their pairs' terms to those of the
  // fields before. It takes kLater fields at a time, and then fewer.
  template <int kLater>
  OARLOCK_INLINE void From(int64_t later) const {
    for (; later + kLater <= fields; later += kLater) Block<kLater>(later);
    if constexpr (kLater > 1) From<kLater / 2>(later);
  }

  template <int kLater>
  OARLOCK_INLINE void Block(int64_t later) const {
    Floats vectors[kLater];
    Floats grads[kLater] = {};
    const float* pairs[kLater];
    OARLOCK_UNROLLED
    for (int i = 0; i < kLater; ++i) {
      vectors[i] = Load<Set>(x + (later + i) * dim, kPartial, width);
      pairs[i] = i == 0 ? out_grad + later * (later - 1) / 2 : pairs[i - 1] + later + i - 1;
    }
    for (int64_t j = 0; j < later; ++j) {
      const Floats vector = Load<Set>(x + j * dim, kPartial, width);
      Floats grad = Load<Set>(x_grad + j * dim, kPartial, width);
      OARLOCK_UNROLLED
      for (int i = 0; i < kLater; ++i) {
        const Floats factor = Broadcast<Set>(pairs[i][j]);
        grads[i] = Set::MulAdd(factor, vector, grads[i]);
        grad = Set::MulAdd(factor, vectors[i], grad);
      }
      Store<Set>(x_grad + j * dim, grad, kPartial, width);
    }
    OARLOCK_UNROLLED
    for (int i = 1; i < kLater; ++i) {
      OARLOCK_UNROLLED
      for (int j = 0; j < i; ++j) {
        const Floats factor = Broadcast<Set>(pairs[i][later + j]);
        grads[i] = Set::MulAdd(factor, vectors[j], grads[i]);
        grads[j] = Set::MulAdd(factor, vectors[i], grads[j]);
      }
    }
    OARLOCK_UNROLLED
    for (int i = 0; i < kLater; ++i)
      Store<Set>(x_grad + (later + i) * dim, grads[i], kPartial, width);
  }

  const float* x;
  const float* out_grad;
  float* x_grad;
  int64_t fields;
  int64_t dim;
  int64_t width;
};

template <typename Set>
void DotsGrad(const FieldVectors& x, const float* out_grad, float* x_grad) {
  constexpr int kLater = Set::kRegisters / 4;
  const auto [values, rows, fields, dim] = x;
  for (int64_t row = 0; row < rows; ++row, out_grad += fields * (fields - 1) / 2) {
    for (int64_t k = 0; k < dim; k += Set::kLanes) {
      const int64_t at = row * fields * dim + k;
      if (k + Set::kLanes <= dim) {
        DotsGradStrip<Set, false>{values + at, out_grad, x_grad + at, fields, dim, Set::kLanes}
            .template From<kLater>(0);
      } else {
        DotsGradStrip<Set, true>{values + at, out_grad, x_grad + at, fields, dim, dim - k}
            .template From<kLater>(0);
      }
    }
  }
}

}  // namespace oarlock::cpu::vector
