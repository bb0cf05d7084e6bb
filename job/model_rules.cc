#include "job/model_rules.h"

#include <set>

#include "job/choices.h"
#include "kernels/optimizer.h"
#include "models/zoo.h"
#include "settings/given.h"

namespace oarlock {
namespace {

// Of the ruled keys.
StatusOr<std::set<std::string>> KeysUsedBy(const pb::ModelConfig& model) {
  if (model.has_program()) return std::set<std::string>();
  OARLOCK_ASSIGN(std::set<std::string> keys, NetworkKeys(model.type()));
  keys.insert({"type", "embedding_dim", "hidden"});
  return keys;
}

// Whether the optimizer is one that the tuned settings were found for.
bool IsUsual(const pb::OptimizerConfig& config, std::string_view type) {
  return config.type() == type && (type == "adam" || config.summed());
}

Status CompleteKeys(const StoredJob* stored, pb::ModelConfig& model) {
  OARLOCK_ASSIGN(const std::set<std::string> used, KeysUsedBy(model));
  // A list that the stored model used is inherited even if it is empty.
  std::set<std::string> inherited;
  if (stored != nullptr) inherited = KeysUsedBy(stored->job.model()).value_or(inherited);
  for (const KeyField& key : KeysOf(model)) {
    const std::string name = Cat(key.name());
    if (!Declared(key).has_ruled()) continue;
    const Given how = HowGiven(model, key);
    if (used.contains(name)) {
      const bool has_list =
          how == Given::kOmitted ? inherited.contains(name) : how == Given::kAsValue;
      if (!key.is_repeated() || !has_list) WriteOutDefault(model, key);
    } else if (how != Given::kAsValue || !IsInUse(model, key)) {
      Unset(model, key);
    } else if (model.has_program()) {
      return Mistake("model.program stands in place of model.", name);
    } else {
      return Mistake("model.type ", model.type(), " has no use for model.", name,
                     "; leave it out, or choose another type");
    }
  }
  if (!used.contains("experts") || !model.hidden().empty()) return OkStatus();
  return Mistake("model.hidden cannot be empty, as it gives the layers of each expert");
}

}  // namespace

Status CompleteModel(const StoredJob* stored, pb::Job& job) {
  pb::ModelConfig& model = *job.mutable_model();
  const pb::ModelConfig given = model;
  OARLOCK_TRY(CompleteKeys(stored, model));
  if (stored != nullptr || !TunesItself(job)) return OkStatus();
  if (!given.has_feature_dropout()) model.clear_feature_dropout();
  if (given.has_type() || given.has_embedding_dim() || HowGiven(given, "hidden") == Given::kAsValue)
    return OkStatus();
  model.clear_type();
  model.clear_embedding_dim();
  model.clear_hidden();
  return OkStatus();
}

Status CompleteOptimizers(pb::Job& job) {
  pb::OptimizerConfig& dense = *job.mutable_optimizer()->mutable_dense();
  pb::OptimizerConfig& sparse = *job.mutable_optimizer()->mutable_sparse();
  // With no layers, a weight must travel far, and neither rule gets there at its usual rate. A
  // setting that the job gives was meant for Adam.
  const bool is_shallow = !job.model().has_program() && !HasHiddenLayers(job.model().type());
  const bool gives_dense =
      std::ranges::any_of(KeysOf(dense), [&](const KeyField& key) { return IsSet(dense, key); });
  ChooseType(is_shallow && !gives_dense ? "adagrad" : "adam", dense);
  ChooseType("adagrad", sparse);
  if (is_shallow && !gives_dense) dense.set_lr(0.2F);
  if (job.model().type() == "lr" && sparse.type() == "adagrad" && !sparse.has_lr())
    sparse.set_lr(0.2F);
  for (const auto& [name, config] : {std::pair{"dense", &dense}, {"sparse", &sparse}}) {
    const Status status = CompleteOptimizer(*config);
    if (!status.ok()) return Mistake("optimizer.", name, ".", Message(status));
  }
  if (dense.decay() > 0)
    return Mistake("optimizer.dense.decay is only for tables; use weight_decay");
  if (dense.table_l2() > 0) return Mistake("optimizer.dense.table_l2 is only for tables; use l2");
  dense.clear_decay();
  dense.clear_table_l2();
  return OkStatus();
}

void OpenOptimizers(const pb::Optimizers& given, pb::Job& job) {
  pb::OptimizerConfig& dense = *job.mutable_optimizer()->mutable_dense();
  pb::OptimizerConfig& sparse = *job.mutable_optimizer()->mutable_sparse();
  if (IsUsual(dense, "adam") && !given.dense().has_lr()) {
    dense.clear_lr();
    if (!given.dense().has_weight_decay()) dense.clear_weight_decay();
  }
  if (IsUsual(sparse, "adagrad") && !given.sparse().has_lr()) {
    sparse.clear_lr();
    if (!given.sparse().has_table_l2()) sparse.clear_table_l2();
  }
}

void ForgetAccumulatorsInOtherUnits(const pb::Job& parent, pb::Job& job) {
  const auto forget = [](const pb::OptimizerConfig& inherited, pb::OptimizerConfig& own) {
    if (own.summed() != inherited.summed() &&
        HowGiven(own, "initial_accumulator") == Given::kOmitted)
      own.clear_initial_accumulator();
  };
  forget(parent.optimizer().dense(), *job.mutable_optimizer()->mutable_dense());
  forget(parent.optimizer().sparse(), *job.mutable_optimizer()->mutable_sparse());
}

void CloseModelAndOptimizers(pb::Job& job) {
  pb::ModelConfig& model = *job.mutable_model();
  if (NetworkKeys(model.type()).value_or(std::set<std::string>()).contains("feature_dropout"))
    model.set_feature_dropout(model.feature_dropout());
  // Loading has checked the settings.
  CompleteOptimizers(job).IgnoreError();
}

void ChooseType(const char* usual, pb::OptimizerConfig& config) {
  const bool is_decided = IsSpeltOut(config) || config.has_initial_accumulator();
  if (!config.has_type()) config.set_type(usual);
  // FTRL's own terms are in the units of the gradient, as the accumulator is.
  const bool has_terms = config.type() == "ftrl" && config.l1() + config.l2() + config.beta() > 0;
  if (Accumulates(config) && !config.has_summed()) config.set_summed(!is_decided && !has_terms);
}

}  // namespace oarlock
