#include "kernels/optimizer.h"

#include <algorithm>
#include <map>

#include <absl/strings/str_join.h>

#include "proto/job.pb.h"

namespace oarlock {
namespace {

struct OptimizerType {
  RuleKind rule;
  std::map<std::string, float> defaults;
};

const std::map<std::string, OptimizerType>& Types() {
  static const auto* const types = [] {
    const std::map<std::string, float> adagrad = {
        {"lr", 0.05F}, {"epsilon", 1e-10F}, {"initial_accumulator", 1e-4F}};
    return new std::map<std::string, OptimizerType>{
        {"sgd", {RuleKind::kSgd, {{"lr", 0.1F}}}},
        {"momentum", {RuleKind::kMomentum, {{"lr", 0.01F}, {"momentum", 0.9F}}}},
        {"adagrad", {RuleKind::kAdagrad, adagrad}},
        {"rowwise_adagrad", {RuleKind::kRowwiseAdagrad, adagrad}},
        {"adam",
         {RuleKind::kAdam,
          {{"lr", 0.001F}, {"beta1", 0.9F}, {"beta2", 0.999F}, {"epsilon", 1e-8F}}}},
        {"ftrl",
         {RuleKind::kFtrl,
          {{"lr", 0.05F}, {"beta", 0}, {"l1", 0}, {"l2", 0}, {"initial_accumulator", 1e-4F}}}},
    };
  }();
  return *types;
}

std::string KeysOf(const auto& map) {
  return absl::StrJoin(map, ", ",
                       [](std::string* text, const auto& entry) { *text += entry.first; });
}

// FTRL computes its weights anew in every step, so no decay would last.
bool IsRegularizer(const std::string& name, RuleKind rule) {
  return name == "clip_norm" ||
         (rule != RuleKind::kFtrl &&
          (name == "weight_decay" || name == "l2" || name == "decay" || name == "table_l2"));
}

Status CheckRange(const std::string& name, float value, RuleKind rule) {
  const bool is_decay = name == "momentum" || name == "beta1" || name == "beta2" || name == "decay";
  const bool is_divisor = name == "epsilon" || (rule == RuleKind::kFtrl &&
                                                (name == "lr" || name == "initial_accumulator"));
  if (!std::isfinite(value) || value < 0 || (is_divisor && !std::isnormal(value))) {
    return Mistake(name, " must be ", is_divisor ? "above 0" : "0 or more", ", not ", value);
  }
  return is_decay && value >= 1 ? Mistake(name, " must be below 1, not ", value) : OkStatus();
}

}  // namespace

std::map<std::string, std::map<std::string, float>> OptimizerDefaults() {
  std::map<std::string, std::map<std::string, float>> defaults;
  for (const auto& [name, type] : Types()) defaults[name] = type.defaults;
  return defaults;
}

bool Accumulates(const pb::OptimizerConfig& config) {
  const auto type = Types().find(config.type());
  return type != Types().end() && type->second.defaults.contains("initial_accumulator");
}

Status CompleteOptimizer(pb::OptimizerConfig& config) {
  const auto type = Types().find(config.type());
  if (type == Types().end()) {
    return Mistake("type must be one of ", KeysOf(Types()), ", not ", Quote(config.type()));
  }
  const auto& [rule, defaults] = type->second;
  // A single row's gradient of a log loss has a square of about this.
  if (config.summed() && Accumulates(config) && !config.has_initial_accumulator())
    config.set_initial_accumulator(0.2F);
  const auto& reflection = *pb::OptimizerConfig::GetReflection();
  const auto& descriptor = *pb::OptimizerConfig::descriptor();
  for (int i = 0; i < descriptor.field_count(); ++i) {
    const auto* field = descriptor.field(i);
    const std::string name(field->name());
    const bool given = reflection.HasField(config, field);
    if (name == "summed" && Accumulates(config)) continue;
    if (defaults.contains(name) || IsRegularizer(name, rule)) {
      if (!given) {
        reflection.SetFloat(
            &config, field,
            defaults.contains(name) ? defaults.at(name) : field->default_value_float());
      }
      OARLOCK_TRY(CheckRange(name, reflection.GetFloat(config, field), rule));
    } else if (given && name != "type") {
      return Mistake(name, " is no setting of ", config.type(), ", which has ", KeysOf(defaults));
    }
  }
  if (config.lr() * config.weight_decay() >= 1)
    return Mistake("weight_decay times lr must be below 1");
  return OkStatus();
}

StatusOr<Optimizer> Optimizer::Create(pb::OptimizerConfig config) {
  OARLOCK_TRY(CompleteOptimizer(config));
  Optimizer optimizer;
  optimizer.update_ = {Types().at(config.type()).rule,
                       {.lr = config.lr(),
                        .momentum = config.momentum(),
                        .beta1 = config.beta1(),
                        .beta2 = config.beta2(),
                        .epsilon = config.epsilon(),
                        .beta = config.beta(),
                        .l1 = config.l1(),
                        .l2 = config.l2(),
                        .penalty = config.type() == "ftrl" ? 0 : config.l2()},
                       config.clip_norm()};
  optimizer.weight_decay_ = config.weight_decay();
  optimizer.table_l2_ = config.table_l2();
  optimizer.is_summed_ = config.summed();
  optimizer.decay_ = config.decay();
  optimizer.initial_accumulator_ = config.initial_accumulator();
  return optimizer;
}

int64_t Optimizer::StateFloats(int64_t width) const {
  return VisitRule(update_.rule,
                   [&]<typename Rule>(Rule) { return Rule::kSlots * width + Rule::kScalars; });
}

void Optimizer::InitState(int64_t width, float* state) const {
  const int64_t accumulators = VisitRule(update_.rule, [&]<typename Rule>(Rule) -> int64_t {
    if (!Rule::kAccumulates) return 0;
    return Rule::kScalars > 0 ? 1 : width;
  });
  state = std::fill_n(state, StateFloats(width) - accumulators, 0.0F);
  std::fill_n(state, accumulators, initial_accumulator_);
}

float Update::ClipFactor(double squares) const {
  const double norm = std::sqrt(squares) / static_cast<double>(examples);
  return clip_norm > 0 && norm > clip_norm ? static_cast<float>(clip_norm / norm) : 1;
}

Update Update::ForRunningMean(float momentum) const {
  return {
      RuleKind::kSgd,
      {.gradient_scale = 1 / static_cast<float>(examples), .lr = momentum - 1, .shrink = momentum}};
}

Update Optimizer::ForStep(int64_t step, int64_t rows, double lr_factor) const {
  Update update = update_;
  UpdateSettings& s = update.settings;
  const auto corrected = [&](double decay) { return 1 - std::pow(decay, step + 1); };
  update.examples = rows;
  // FTRL's weights are in proportion to its rate, so that must stay.
  if (update.rule != RuleKind::kFtrl) s.lr = static_cast<float>(s.lr * lr_factor);
  s.shrink = 1 - s.lr * weight_decay_;
  s.gradient_scale = is_summed_ ? 1 : 1 / static_cast<float>(rows);
  // These are given in the units of the mean gradient.
  const float units = is_summed_ ? static_cast<float>(rows) : 1;
  update.table_l2 = table_l2_;
  for (float* setting : {&s.penalty, &update.table_l2}) *setting *= units;
  s.corrected_lr = static_cast<float>(s.lr / corrected(s.beta1));
  s.root_correction = static_cast<float>(1 / std::sqrt(corrected(s.beta2)));
  return update;
}

}  // namespace oarlock
