#include "framework/analysis.h"

#include <algorithm>

#include <absl/cleanup/cleanup.h>

#include "framework/blocks.h"

namespace oarlock {

std::string Analysis::FreshName(const std::string& wish) const {
  const auto is_taken = [&](const std::string& name) {
    return std::ranges::any_of(program.blocks(), [&](const pb::BlockDesc& each) {
      return (index != nullptr ? index->FindIn(each.idx(), name) : FindVar(each, name)) != nullptr;
    });
  };
  std::string name = wish;
  for (int number = 1; is_taken(name); ++number) name = Cat(wish, "@", number);
  return name;
}

std::string Analysis::AddWeight(const std::string& wish, HostTensor value) {
  std::string name = FreshName(wish);
  (*block().add_vars() = MakeVar(name, {.type = value.type, .shape = value.shape}))
      .set_persistable(true);
  weights[name] = std::make_shared<HostTensor>(std::move(value));
  return name;
}

Status Analysis::Rebuild(const std::function<Status(const pb::OpDesc&)>& rewrite) {
  google::protobuf::RepeatedPtrField<pb::OpDesc> ops;
  ops.Swap(block().mutable_ops());
  std::set<std::string> computed;
  for (const pb::OpDesc& op : ops) {
    for (const std::string& name : OutputNames(op)) computed.insert(name);
  }
  // Feeds, and what child blocks write, have only their declarations.
  for (const pb::OpDesc& op : ops) {
    if (op.type() != "feed" && ChildBlocks(op).empty()) continue;
    for (const std::string& name : OutputNames(op)) computed.erase(name);
  }
  for (pb::VarDesc& var : *block().mutable_vars()) {
    if (!var.persistable() && computed.contains(var.name())) var.mutable_type()->clear_lod_tensor();
  }
  const VarIndex vars(program);
  index = &vars;
  const absl::Cleanup forget = [&] { index = nullptr; };
  for (const pb::OpDesc& op : ops) {
    OARLOCK_TRY(rewrite(op));
  }
  return OkStatus();
}

Status Analysis::Append(const pb::OpDesc& op) {
  OARLOCK_ASSIGN(const OpDef* def, registry.Find(op.type()));
  if (def->infer == nullptr) {
    *block().add_ops() = op;
    return OkStatus();
  }
  // A stored op may have attributes that only Paddle's kernels read.
  pb::OpDesc plain = op;
  auto& attrs = *plain.mutable_attrs();
  const auto is_foreign = [&](const pb::OpDesc::Attr& attr) {
    return attr.name() != kRoleAttr &&
           std::ranges::count(def->attrs, attr.name(), &AttrDef::name) == 0;
  };
  attrs.erase(std::remove_if(attrs.begin(), attrs.end(), is_foreign), attrs.end());
  return index != nullptr ? AppendOp(registry, plain, program, 0, *index)
                          : AppendOp(registry, plain, program, 0);
}

StatusOr<Tensor> Analysis::Like(const std::string& name) const {
  const pb::VarDesc* var =
      index != nullptr ? index->FindIn(0, name) : FindVar(program.blocks(0), name);
  if (var == nullptr) return Mistake("there is no variable ", Quote(name));
  return Describe(*var);
}

}  // namespace oarlock
