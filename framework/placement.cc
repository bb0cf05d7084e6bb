#include "framework/placement.h"

#include <algorithm>

namespace oarlock {
namespace {

bool IsTableLookup(const pb::OpDesc& op) {
  return op.type() == "lookup_table_v2" && AttrOr(op, "is_distributed", false);
}

StatusOr<std::map<std::string, Names>> FindKeyFeeds(const pb::BlockDesc& block) {
  const Names feeds = FeedNames(block);
  std::map<std::string, std::string> table_of_feed;
  for (const pb::OpDesc& op : block.ops()) {
    if (!IsTableLookup(op)) continue;
    const Names table = Arguments(op, "W");
    const Names ids = Arguments(op, "Ids");
    if (table.size() != 1 || ids.size() != 1 || std::ranges::count(feeds, ids[0]) == 0) {
      return Mistake("a distributed lookup needs one table, and keys that come from a feed");
    }
    if (table_of_feed.emplace(ids[0], table[0]).first->second != table[0]) {
      return Mistake("feed ", Quote(ids[0]), " holds the keys of two distributed tables");
    }
  }
  std::map<std::string, Names> key_feeds;
  for (const auto& [feed, table] : table_of_feed) key_feeds[table].push_back(feed);
  // A trainer replaces keys with positions among the pulled rows, and holds only those rows.
  for (const pb::OpDesc& op : block.ops()) {
    if (IsTableLookup(op)) continue;
    for (const std::string& name : InputNames(op)) {
      if (key_feeds.contains(name) || table_of_feed.contains(name)) {
        return Mistake(op.type(), " reads ", Quote(name), ", which only distributed lookups may");
      }
    }
  }
  return key_feeds;
}

}  // namespace

StatusOr<Placement> PlanPlacement(const pb::ProgramDesc& program) {
  if (program.blocks_size() != 1) return Mistake("a trained program must have one block");
  const pb::BlockDesc& block = program.blocks(0);
  OARLOCK_ASSIGN(const auto key_feeds, FindKeyFeeds(block));
  Placement placement;
  for (const pb::VarDesc& var : block.vars()) {
    if (!var.is_parameter()) continue;
    OARLOCK_ASSIGN(const Tensor tensor, Describe(var));
    const auto feeds = key_feeds.find(var.name());
    const bool is_table = feeds != key_feeds.end();
    const bool sized =
        is_table ? tensor.shape.size() == 2 && tensor.shape[1] > 0 : tensor.size() > 0;
    if (tensor.type != DataType::kFloat32 || !sized) {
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
  return placement;
}

}  // namespace oarlock
