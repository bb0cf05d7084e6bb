#include "framework/placement.h"

#include <algorithm>
#include <set>

#include "framework/blocks.h"
#include "framework/var_index.h"

namespace oarlock {
namespace {

StatusOr<std::map<std::string, Names>> FindKeyFeeds(const pb::ProgramDesc& program) {
  const pb::BlockDesc& block = program.blocks(0);
  const Names feed_names = FeedNames(block);
  const std::set<std::string> feeds(feed_names.begin(), feed_names.end());
  const VarIndex vars(program);
  std::map<std::string, Names> key_feeds;
  for (const pb::OpDesc& op : block.ops()) {
    if (!IsTableLookup(op)) continue;
    const Names table = Arguments(op, "W");
    const Names ids = Arguments(op, "Ids");
    const pb::VarDesc* var = table.size() == 1 ? vars.FindIn(0, table[0]) : nullptr;
    if (var == nullptr || !IsParameter(*var) || ids.size() != 1 || !feeds.contains(ids[0])) {
      return Mistake("a distributed lookup needs one parameter, and keys that come from a feed");
    }
    Names& keys = key_feeds[table[0]];
    const auto place = std::ranges::lower_bound(keys, ids[0]);
    if (place == keys.end() || *place != ids[0]) keys.insert(place, ids[0]);
  }
  // A trainer holds only the rows that it pulled.
  for (const pb::OpDesc& op : block.ops()) {
    for (const std::string& name : UsesOf(program, op).reads) {
      if (IsTableLookup(op) || !key_feeds.contains(name)) continue;
      return Mistake(Escape(op.type()), " reads ", Quote(name),
                     ", which only distributed lookups may, in the first block");
    }
  }
  return key_feeds;
}

// A trainer's threads share the parameters and the batch, and a checkpoint holds nothing else.
Status CheckState(const pb::ProgramDesc& program) {
  const pb::BlockDesc& block = program.blocks(0);
  const Names feeds = FeedNames(block);
  std::set<std::string> fixed(feeds.begin(), feeds.end());
  for (const pb::VarDesc& var : block.vars()) {
    const auto kind = var.type().type();
    if (kind == pb::VarType::FEED_MINIBATCH || kind == pb::VarType::FETCH_LIST) continue;
    if (var.persistable() != IsParameter(var) ||
        (var.persistable() && !fixed.insert(var.name()).second)) {
      return Mistake(
          "variable ", Quote(var.name()),
          " must be persistable if, and only if, it is a parameter, and then not be fed");
    }
  }
  for (const pb::OpDesc& op : block.ops()) {
    for (const std::string& name : UsesOf(program, op).writes) {
      if (op.type() == "feed" || !fixed.contains(name)) continue;
      return Mistake(Escape(op.type()), " writes ", Quote(name),
                     ", but a trained program may only read its parameters and inputs");
    }
  }
  return OkStatus();
}

Status MarkRunningStatistics(const OpRegistry& registry, const pb::BlockDesc& block,
                             std::vector<DensePlacement>& dense) {
  for (const pb::OpDesc& op : block.ops()) {
    const OpDef* def = IfMeasuresBatch(registry, op);
    if (def == nullptr) continue;
    const AttrDef& momentum = def->attrs[def->statistics.momentum];
    for (const StatisticsDef::Running& running : def->statistics.running) {
      const std::string& slot = def->inputs[running.input].name;
      const Names name = Arguments(op, slot);
      const auto parameter =
          std::ranges::find(dense, name.empty() ? "" : name[0], &DensePlacement::name);
      if (parameter == dense.end() || parameter->momentum) {
        return Mistake(def->type, ": in a job, its ", slot, " must be a parameter of its own");
      }
      parameter->momentum = AttrOr(op, momentum.name, std::get<float>(momentum.default_value));
    }
  }
  return OkStatus();
}

StatusOr<Places> FindPlaces(const pb::BlockDesc& block) {
  if (std::ranges::count(block.ops(), "get_places", &pb::OpDesc::type) > 1) {
    return Mistake("a trained program may have one place list");
  }
  const auto op = std::ranges::find(block.ops(), "get_places", &pb::OpDesc::type);
  if (op == block.ops().end()) return Places();
  return Places{FoldCase(AttrOr<std::string>(*op, "device_type", "")),
                AttrOr(*op, "device_count", 0)};
}

}  // namespace

bool IsTableLookup(const pb::OpDesc& op) {
  return op.type() == "lookup_table_v2" && AttrOr(op, "is_distributed", false);
}

const OpDef* IfMeasuresBatch(const OpRegistry& registry, const pb::OpDesc& op) {
  const auto found = registry.ops().find(op.type());
  if (found == registry.ops().end() || found->second.statistics.running.empty()) return nullptr;
  const OpDef& def = found->second;
  const auto is_set = [&](int flag) { return AttrOr(op, def.attrs[flag].name, false); };
  return std::ranges::any_of(def.statistics.frozen_by, is_set) ? nullptr : &def;
}

StatusOr<Placement> PlanPlacement(const OpRegistry& registry, const pb::ProgramDesc& program) {
  OARLOCK_TRY(CheckStructure(program));
  OARLOCK_TRY(CheckNesting(program));
  OARLOCK_TRY(CheckState(program));
  const pb::BlockDesc& block = program.blocks(0);
  OARLOCK_ASSIGN(const auto key_feeds, FindKeyFeeds(program));
  Placement placement;
  OARLOCK_ASSIGN(placement.places, FindPlaces(block));
  for (const pb::VarDesc& var : block.vars()) {
    if (!IsParameter(var)) continue;
    OARLOCK_ASSIGN(const Tensor tensor, Describe(var));
    const auto feeds = key_feeds.find(var.name());
    const bool is_table = feeds != key_feeds.end();
    const bool sized =
        is_table ? tensor.shape.size() == 2 && tensor.shape[1] > 0 && tensor.shape[1] <= INT32_MAX
                 : tensor.size() > 0;
    if (tensor.kind != VarKind::kLodTensor || tensor.type != DataType::kFloat32 || !sized) {
      return Mistake("parameter ", Quote(var.name()), " must be fp32 and of known size, not ",
                     NameOf(tensor.type), ToString(tensor.shape));
    }
    if (is_table) {
      placement.tables.push_back({var.name(), static_cast<int>(tensor.shape[1]), feeds->second});
    } else {
      placement.dense.push_back({var.name(), tensor.shape});
    }
  }
  std::ranges::sort(placement.tables, {}, &TablePlacement::name);
  std::ranges::sort(placement.dense, {}, &DensePlacement::name);
  OARLOCK_TRY(MarkRunningStatistics(registry, block, placement.dense));
  return placement;
}

}  // namespace oarlock
