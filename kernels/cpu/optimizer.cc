#include "kernels/optimizer.h"

#include "kernels/cpu/with_width.h"

namespace oarlock {
namespace {

// The settings come by value, so that the compiler knows that no store changes them.
template <typename Rule>
OARLOCK_CLONED void UpdateMatrix(UpdateSettings settings, int64_t rows, int64_t width,
                                 const float* gradient, float* weights, float* state) {
  const int64_t state_width = Rule::kSlots * width + Rule::kScalars;
  for (int64_t i = 0; i < rows; ++i) {
    Rule::Row(settings, width, gradient + i * width, weights + i * width, state + i * state_width);
  }
}

template <typename Rule>
OARLOCK_CLONED void UpdateRows(UpdateSettings settings, std::span<float* const> rows, int64_t width,
                               const float* gradient) {
  constexpr size_t kAhead = 16;
  WithWidth<1, 16, 17>(width, [=](auto w) __attribute__((always_inline)) {
    const size_t row_bytes = ((1 + Rule::kSlots) * w + Rule::kScalars) * sizeof(float);
    for (size_t i = 0; i < rows.size(); ++i) {
      if (i + kAhead < rows.size() && rows[i + kAhead] != nullptr)
        simd::Prefetch(rows[i + kAhead], row_bytes);
      if (rows[i] != nullptr) Rule::Row(settings, w, gradient + i * w, rows[i], rows[i] + w);
    }
  });
}

}  // namespace

void Update::ApplyToMatrix(int64_t rows, int64_t width, const float* gradient, float* weights,
                           float* state) const {
  VisitRule(rule, [&]<typename Rule>(Rule) {
    UpdateMatrix<Rule>(settings, rows, width, gradient, weights, state);
  });
}

void Update::ApplyToRows(std::span<float* const> rows, int64_t width, const float* gradient) const {
  VisitRule(rule, [&]<typename Rule>(Rule) { UpdateRows<Rule>(settings, rows, width, gradient); });
}

}  // namespace oarlock
