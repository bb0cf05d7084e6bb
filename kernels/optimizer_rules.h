// Each optimizer is written once: its state, and the update of one row. A row is a table's row or a
// matrix's, and the same rule serves both on any device.
//
// A row's state is kSlots arrays as wide as the row, then kScalars numbers. The last of those, if
// kAccumulates, starts at initial_accumulator; all else starts at zero.
#pragma once

#include <cstdint>

#include "kernels/scalar_math.h"

namespace oarlock {

// The settings of one step.
struct UpdateSettings {
  float gradient_scale = 1;  // Turns the gradient's sum over rows into a mean, or leaves it.
  float lr = 0;
  float momentum = 0;
  float beta1 = 0;
  float beta2 = 0;
  float epsilon = 0;
  float beta = 0;
  float l1 = 0;
  float l2 = 0;
  // Adam's bias corrections, by the job's step: lr / (1 - beta1^t) and 1 / sqrt(1 - beta2^t).
  float corrected_lr = 0;
  float root_correction = 0;
  // For every rule: first a factor on the weight, then the weight's share in its gradient.
  float shrink = 1;
  float penalty = 0;

  // Shrinks the weight, and returns its mean gradient.
  OARLOCK_ANYWHERE float Regularize(float gradient, float& weight) const {
    weight *= shrink;
    return gradient * gradient_scale + penalty * weight;
  }
};

// A rule whose elements are independent. Element reads its state at state[0], state[width], ...
template <typename Rule, int kSlotCount, bool kHasAccumulator = false>
struct ElementwiseRule {
  static constexpr int kSlots = kSlotCount;
  static constexpr int kScalars = 0;
  static constexpr bool kAccumulates = kHasAccumulator;

  OARLOCK_ANYWHERE static void Row(const UpdateSettings& s, int64_t width,
                                   const float* __restrict gradient, float* __restrict weights,
                                   float* __restrict state) {
    for (int64_t i = 0; i < width; ++i) {
      Rule::Element(s, s.Regularize(gradient[i], weights[i]), weights[i], state + i, width);
    }
  }
};

struct SgdRule : ElementwiseRule<SgdRule, 0> {
  OARLOCK_ANYWHERE static void Element(const UpdateSettings& s, float g, float& w, float* /*state*/,
                                       int64_t /*width*/) {
    w -= s.lr * g;
  }
};

struct MomentumRule : ElementwiseRule<MomentumRule, 1> {
  OARLOCK_ANYWHERE static void Element(const UpdateSettings& s, float g, float& w, float* state,
                                       int64_t /*width*/) {
    const float velocity = state[0] = s.momentum * state[0] + g;
    w -= s.lr * velocity;
  }
};

struct AdagradRule : ElementwiseRule<AdagradRule, 1, true> {
  OARLOCK_ANYWHERE static void Element(const UpdateSettings& s, float g, float& w, float* state,
                                       int64_t /*width*/) {
    const float squares = state[0] += g * g;
    w -= s.lr * g / (std::sqrt(squares) + s.epsilon);
  }
};

struct AdamRule : ElementwiseRule<AdamRule, 2> {
  OARLOCK_ANYWHERE static void Element(const UpdateSettings& s, float g, float& w, float* state,
                                       int64_t width) {
    const float mean = state[0] += (1 - s.beta1) * (g - state[0]);
    const float square = state[width] += (1 - s.beta2) * (g * g - state[width]);
    w -= s.corrected_lr * mean / (std::sqrt(square) * s.root_correction + s.epsilon);
  }
};

// FTRL-Proximal. The state is z, then the sum of squares. It needs lr > 0.
struct FtrlRule : ElementwiseRule<FtrlRule, 2, true> {
  OARLOCK_ANYWHERE static void Element(const UpdateSettings& s, float g, float& w, float* state,
                                       int64_t width) {
    const float old_root = std::sqrt(state[width]);
    const float root = std::sqrt(state[width] += g * g);
    const float z = state[0] += g - (root - old_root) / s.lr * w;
    const float shrunk = std::copysign(s.l1, z) - z;
    w = std::abs(z) <= s.l1 ? 0 : shrunk / ((s.beta + root) / s.lr + s.l2);
  }
};

// Adagrad with one accumulator for the row: the sum over steps of its gradient's mean square.
struct RowwiseAdagradRule {
  static constexpr int kSlots = 0;
  static constexpr int kScalars = 1;
  static constexpr bool kAccumulates = true;

  OARLOCK_ANYWHERE static void Row(const UpdateSettings& s, int64_t width,
                                   const float* __restrict gradient, float* __restrict weights,
                                   float* __restrict state) {
    float squares = 0;
    for (int64_t i = 0; i < width; ++i) {
      const float g = s.Regularize(gradient[i], weights[i]);
      squares += g * g;
    }
    state[0] += squares / static_cast<float>(width);
    const float rate = s.lr / (std::sqrt(state[0]) + s.epsilon);
    for (int64_t i = 0; i < width; ++i)
      weights[i] -= rate * (gradient[i] * s.gradient_scale + s.penalty * weights[i]);
  }
};

enum class RuleKind : uint8_t { kSgd, kMomentum, kAdagrad, kRowwiseAdagrad, kAdam, kFtrl };

// Returns visit(Rule()) for the rule of that kind.
template <typename Visitor>
inline __attribute__((always_inline)) auto VisitRule(RuleKind kind, Visitor&& visit) {
  switch (kind) {
    case RuleKind::kMomentum:
      return visit(MomentumRule());
    case RuleKind::kAdagrad:
      return visit(AdagradRule());
    case RuleKind::kRowwiseAdagrad:
      return visit(RowwiseAdagradRule());
    case RuleKind::kAdam:
      return visit(AdamRule());
    case RuleKind::kFtrl:
      return visit(FtrlRule());
    case RuleKind::kSgd:
      break;
  }
  return visit(SgdRule());
}

}  // namespace oarlock
