// The part of program.h about feeds and fetches.
#include <algorithm>

#include "framework/program.h"
#include "framework/var_index.h"

namespace oarlock {
namespace {

Names MarkedNames(const pb::BlockDesc& block, std::string_view type, std::string_view slot) {
  std::multimap<int32_t, std::string> by_column;
  for (const pb::OpDesc& op : block.ops()) {
    if (op.type() != type) continue;
    for (std::string& name : Arguments(op, slot)) {
      by_column.emplace(AttrOr(op, "col", 0), std::move(name));
    }
  }
  Names names;
  for (auto& [column, name] : by_column) names.push_back(std::move(name));
  return names;
}

int32_t NextColumn(const pb::BlockDesc& block, std::string_view type) {
  int64_t next = 0;
  for (const pb::OpDesc& op : block.ops()) {
    if (op.type() == type) next = std::max(next, int64_t{AttrOr(op, "col", 0)} + 1);
  }
  return static_cast<int32_t>(std::min<int64_t>(next, INT32_MAX));
}

pb::VarDesc& Holder(VarKind kind, pb::BlockDesc& block) {
  for (pb::VarDesc& var : *block.mutable_vars()) {
    if (var.type().type() == static_cast<pb::VarType::Type>(kind)) return var;
  }
  std::string name = kind == VarKind::kFeedMinibatch ? "feed" : "fetch";
  while (FindVar(block, name) != nullptr) name += "_";
  pb::VarDesc& var = *block.add_vars() = MakeVar(name, {.kind = kind});
  var.set_persistable(true);
  return var;
}

}  // namespace

Names FeedNames(const pb::BlockDesc& block) { return MarkedNames(block, "feed", "Out"); }
Names FetchNames(const pb::BlockDesc& block) { return MarkedNames(block, "fetch", "X"); }

void AppendFeed(std::string_view name, const Tensor& like, pb::BlockDesc& block) {
  if (FindVar(block, name) == nullptr) *block.add_vars() = MakeVar(name, like);
  AppendFeedOp(name, NextColumn(block, "feed"), block);
}

void AppendFeedOp(std::string_view name, int32_t column, pb::BlockDesc& block) {
  const pb::OpDesc op = MakeOp("feed", {{"X", {Holder(VarKind::kFeedMinibatch, block).name()}}},
                               {{"Out", {std::string(name)}}}, {{"col", column}});
  *block.add_ops() = op;
}

void AppendFetches(const Names& names, pb::BlockDesc& block) {
  if (names.empty()) return;
  const std::string holder = Holder(VarKind::kFetchList, block).name();
  int32_t column = NextColumn(block, "fetch");
  for (const std::string& name : names) {
    *block.add_ops() = MakeOp("fetch", {{"X", {name}}}, {{"Out", {holder}}}, {{"col", column}});
    if (column < INT32_MAX) ++column;
  }
}

void AppendFetch(std::string_view name, pb::BlockDesc& block) {
  AppendFetches({std::string(name)}, block);
}

Status RenameHolder(VarKind kind, const std::string& name, pb::BlockDesc& block) {
  const pb::VarDesc* taken = FindVar(block, name);
  if (taken == nullptr) {
    Holder(kind, block).set_name(name);
  } else if (taken->type().type() != static_cast<pb::VarType::Type>(kind)) {
    return Mistake(NameOf(kind), " cannot be named ", Quote(name), ": another variable is");
  }
  for (pb::OpDesc& op : *block.mutable_ops()) {
    if (kind == VarKind::kFeedMinibatch && op.type() == "feed") SetInput(op, "X", {name});
    if (kind == VarKind::kFetchList && op.type() == "fetch") SetOutput(op, "Out", {name});
  }
  return OkStatus();
}

}  // namespace oarlock
