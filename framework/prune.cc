// The part of program.h that cuts programs down.
#include <algorithm>
#include <ranges>
#include <set>

#include "framework/blocks.h"
#include "framework/var_index.h"

namespace oarlock {
namespace {

using NameSet = std::set<std::string>;

template <typename List, typename Predicate>
void EraseIf(List& list, Predicate predicate) {
  list.erase(std::remove_if(list.begin(), list.end(), predicate), list.end());
}

void Insert(const Uses& uses, NameSet& names) {
  names.insert(uses.reads.begin(), uses.reads.end());
  names.insert(uses.writes.begin(), uses.writes.end());
}

void KeepVars(const NameSet& names, pb::BlockDesc& block) {
  EraseIf(*block.mutable_vars(),
          [&](const pb::VarDesc& var) { return !names.contains(var.name()); });
}

void Renumber(const std::vector<int>& numbers, pb::BlockDesc& block) {
  const auto number = [&](int old) { return old < 0 ? old : numbers[old]; };
  block.set_idx(number(block.idx()));
  block.set_parent_idx(number(block.parent_idx()));
  if (block.has_forward_block_idx()) block.set_forward_block_idx(number(block.forward_block_idx()));
  for (pb::OpDesc& op : *block.mutable_ops()) {
    for (auto& attr : *op.mutable_attrs()) {
      if (attr.type() == pb::BLOCK) attr.set_block_idx(number(attr.block_idx()));
      if (attr.type() != pb::BLOCKS) continue;
      for (int32_t& index : *attr.mutable_blocks_idx()) index = number(index);
    }
  }
}

// A child comes after its parent, so one pass finds all that are run.
void DropIdleBlocks(pb::ProgramDesc& program) {
  std::set<int> run = {0};
  std::vector<int> numbers;
  int kept = 0;
  for (const pb::BlockDesc& block : program.blocks()) {
    numbers.push_back(run.contains(block.idx()) ? kept++ : -1);
    if (numbers.back() < 0) continue;
    for (const pb::OpDesc& op : block.ops()) {
      for (const int child : ChildBlocks(op)) run.insert(child);
    }
  }
  EraseIf(*program.mutable_blocks(),
          [&](const pb::BlockDesc& block) { return !run.contains(block.idx()); });
  for (pb::BlockDesc& block : *program.mutable_blocks()) Renumber(numbers, block);
}

// Closes the gaps between the columns of the ops of `type`, and keeps their order.
void PackColumns(std::string_view type, pb::BlockDesc& block) {
  std::multimap<int32_t, pb::OpDesc*> ops;
  for (pb::OpDesc& op : *block.mutable_ops()) {
    if (op.type() == type) ops.emplace(AttrOr(op, "col", 0), &op);
  }
  int32_t column = 0;
  for (const auto& [old, op] : ops) SetAttr(*op, "col", column++);
}

}  // namespace

StatusOr<pb::ProgramDesc> Prune(const pb::ProgramDesc& program, const Names& targets) {
  OARLOCK_TRY(CheckNesting(program));
  const pb::BlockDesc& block = program.blocks(0);
  NameSet needed(targets.begin(), targets.end());
  NameSet used = needed;
  std::vector<const pb::OpDesc*> kept;
  for (const pb::OpDesc& op : std::views::reverse(block.ops())) {
    const Uses uses = UsesOf(program, op);
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    if (op.type() == "fetch" || std::ranges::none_of(uses.writes, is_needed)) continue;
    kept.push_back(&op);
    needed.insert(uses.reads.begin(), uses.reads.end());
    // A loop may read what it writes, through an input that it leaves out.
    if (!ChildBlocks(op).empty()) needed.insert(uses.writes.begin(), uses.writes.end());
    Insert(uses, used);
  }
  pb::ProgramDesc pruned = program;
  pb::BlockDesc& out = *pruned.mutable_blocks(0);
  out.clear_ops();
  for (const pb::OpDesc* op : std::views::reverse(kept)) *out.add_ops() = *op;
  PackColumns("feed", out);
  const VarIndex vars(program);
  for (const std::string& target : targets) {
    if (vars.FindIn(0, target) == nullptr) return Mistake("there is no variable ", Quote(target));
  }
  const int first_fetch = out.ops_size();
  AppendFetches(targets, out);
  for (int i = first_fetch; i < out.ops_size(); ++i) Insert(UsesOf(pruned, out.ops(i)), used);
  KeepVars(used, out);
  DropIdleBlocks(pruned);
  return pruned;
}

StatusOr<pb::ProgramDesc> ForwardOnly(const pb::ProgramDesc& program) {
  pb::ProgramDesc forward = program;
  NameSet orphans;
  for (pb::BlockDesc& block : *forward.mutable_blocks()) {
    EraseIf(*block.mutable_ops(), [&](const pb::OpDesc& op) {
      if (!IsForwardOp(op)) Insert({InputNames(op), OutputNames(op)}, orphans);
      return !IsForwardOp(op);
    });
  }
  OARLOCK_TRY(CheckNesting(forward));
  DropIdleBlocks(forward);
  for (const pb::BlockDesc& block : forward.blocks()) {
    for (const pb::OpDesc& op : block.ops()) {
      if (op.type() == "fetch") continue;
      for (const Names& names : {InputNames(op), OutputNames(op)}) {
        for (const std::string& name : names) orphans.erase(name);
      }
    }
  }
  const auto is_orphan = [&](const std::string& name) { return orphans.contains(name); };
  for (pb::BlockDesc& block : *forward.mutable_blocks()) {
    EraseIf(*block.mutable_vars(), [&](const pb::VarDesc& var) { return is_orphan(var.name()); });
    EraseIf(*block.mutable_ops(), [&](const pb::OpDesc& op) {
      return op.type() == "fetch" && ChildBlocks(op).empty() &&
             std::ranges::any_of(InputNames(op), is_orphan);
    });
  }
  PackColumns("fetch", *forward.mutable_blocks(0));
  return forward;
}

StatusOr<pb::ProgramDesc> CloneForTest(const OpRegistry& registry, const pb::ProgramDesc& program) {
  OARLOCK_ASSIGN(pb::ProgramDesc clone, ForwardOnly(program));
  for (pb::BlockDesc& block : *clone.mutable_blocks()) {
    for (pb::OpDesc& op : *block.mutable_ops()) {
      const auto def = registry.ops().find(op.type());
      const bool in_schema = def != registry.ops().end() &&
                             std::ranges::count(def->second.attrs, "is_test", &AttrDef::name) > 0;
      if (in_schema || FindAttr(op, "is_test")) SetAttr(op, "is_test", true);
    }
  }
  return clone;
}

void RemoveUnusedVars(pb::BlockDesc& block) {
  NameSet used;
  for (const pb::OpDesc& op : block.ops()) Insert({InputNames(op), OutputNames(op)}, used);
  KeepVars(used, block);
}

}  // namespace oarlock
