#pragma once

#include <map>
#include <span>
#include <string>

#include "base/status.h"
#include "kernels/optimizer_rules.h"

namespace oarlock {

namespace pb {
class OptimizerConfig;
}

// For each type, its own settings with their defaults.
std::map<std::string, std::map<std::string, float>> OptimizerDefaults();

// Whether the type keeps a sum of squared gradients, and so takes `summed`.
bool Accumulates(const pb::OptimizerConfig& config);

// Writes out the defaults of `config`'s type. A value out of range, or a setting that the type does
// not use, is an error whose message starts with the setting's name.
Status CompleteOptimizer(pb::OptimizerConfig& config);

inline double SumOfSquares(std::span<const float> values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return sum;
}

// One step's update: a rule and its settings.
struct Update {
  RuleKind rule;
  UpdateSettings settings;
  float clip_norm = 0;   // 0 for none. The caller clips, as it knows what to take the norm of.
  int64_t examples = 0;  // That the gradients are sums over.
  float table_l2 = 0;    // The caller adds it to the penalty, once for each step that a row owes.

  // The factor on summed gradients whose squares add up to `squares`.
  float ClipFactor(double squares) const;
  // Instead moves each weight towards its mean gradient, which is then a statistic of the step.
  Update ForRunningMean(float momentum) const;

  // Rows that lie one after another in each of three arrays.
  void ApplyToMatrix(int64_t rows, int64_t width, const float* gradient, float* weights,
                     float* state) const;
  // Rows that lie anywhere, each with its state right after its weights. A null row is passed over.
  void ApplyToRows(std::span<float* const> rows, int64_t width, const float* gradient) const;
};

class Optimizer {
 public:
  static StatusOr<Optimizer> Create(pb::OptimizerConfig config);

  int64_t StateFloats(int64_t width) const;
  void InitState(int64_t width, float* state) const;
  // The update of step `step`, counted from 0, whose gradients are sums over `rows` examples.
  Update ForStep(int64_t step, int64_t rows, double lr_factor = 1) const;
  // The share that every row of a table loses in every step.
  float decay() const { return decay_; }
  bool has_table_l2() const { return table_l2_ > 0; }
  // Whether either could go on from the other's state.
  bool SharesStateWith(const Optimizer& other) const {
    return update_.rule == other.update_.rule && is_summed_ == other.is_summed_;
  }

 private:
  Update update_{};
  float initial_accumulator_ = 0;
  float weight_decay_ = 0;
  float decay_ = 0;
  float table_l2_ = 0;
  bool is_summed_ = false;
};

}  // namespace oarlock
