#include "interop/paddle/upgrade.h"

#include "interop/paddle/upgrade_step.h"

namespace oarlock {
namespace {

const upgrade::Rules& AllRules() {
  static const upgrade::Rules all = [] {
    upgrade::Rules rules = upgrade::ArithmeticRules();
    rules.merge(upgrade::LayoutRules());
    rules.merge(upgrade::WeightRules());
    rules.merge(upgrade::WindowRules());
    return rules;
  }();
  return all;
}

upgrade::Shared Survey(Analysis& analysis) {
  upgrade::Shared shared{.analysis = analysis};
  for (const pb::OpDesc& op : analysis.block().ops()) {
    for (const std::string& name : InputNames(op)) shared.read.insert(name);
  }
  for (const pb::VarDesc& var : analysis.block().vars()) {
    if (var.persistable()) shared.persistable.insert(var.name());
    if (var.type().lod_tensor().lod_level() > 0) shared.with_lod.insert(var.name());
  }
  return shared;
}

Status Upgrade(upgrade::Shared& shared, const pb::OpDesc& op) {
  upgrade::Step step(shared, op);
  Status status = upgrade::CheckSettings(shared.analysis.registry, op);
  const auto rule = AllRules().find(op.type());
  if (status.ok() && rule != AllRules().end()) status = rule->second(step);
  // The errors of Finish name the op already.
  return status.ok() ? step.Finish() : Annotate(status, op.type());
}

}  // namespace

bool CanUpgrade(std::string_view type) { return AllRules().contains(type); }

Status UpgradeOps(Analysis& analysis) {
  if (analysis.program.blocks_size() != 1) return OkStatus();
  upgrade::Shared shared = Survey(analysis);
  return analysis.Rebuild([&](const pb::OpDesc& op) { return Upgrade(shared, op); });
}

}  // namespace oarlock
