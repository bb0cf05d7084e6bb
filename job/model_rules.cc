#include "job/model_rules.h"

#include <set>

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

}  // namespace

Status CompleteModel(const StoredJob* stored, pb::ModelConfig& model) {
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

Status CompleteOptimizers(pb::Job& job) {
  pb::OptimizerConfig& dense = *job.mutable_optimizer()->mutable_dense();
  pb::OptimizerConfig& sparse = *job.mutable_optimizer()->mutable_sparse();
  if (!dense.has_type()) dense.set_type("adam");
  if (!sparse.has_type()) sparse.set_type("adagrad");
  // With nothing but one weight a key, `lr` is far from trained at Adagrad's usual rate.
  if (job.model().type() == "lr" && sparse.type() == "adagrad" && !sparse.has_lr())
    sparse.set_lr(0.2F);
  for (const auto& [name, config] : {std::pair{"dense", &dense}, {"sparse", &sparse}}) {
    const Status status = CompleteOptimizer(*config);
    if (!status.ok()) return Mistake("optimizer.", name, ".", Message(status));
  }
  if (dense.decay() > 0)
    return Mistake("optimizer.dense.decay is only for tables; use weight_decay");
  dense.clear_decay();
  return OkStatus();
}

}  // namespace oarlock
