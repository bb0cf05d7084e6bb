#include "framework/program.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <absl/strings/str_join.h>

namespace oarlock {
namespace {

// The Paddle release whose op forms the program uses: 2.6.0.
constexpr int64_t kOpFormsVersion = 2006000;

Names MarkedNames(const pb::BlockDesc& block, std::string_view type, std::string_view slot) {
  Names names;
  for (const pb::OpDesc& op : block.ops()) {
    if (op.type() == type) std::ranges::copy(Arguments(op, slot), std::back_inserter(names));
  }
  return names;
}

void DeclareHolder(const std::string& name, pb::VarType::Type kind, pb::BlockDesc& block) {
  if (FindVar(block, name) != nullptr) return;
  pb::VarDesc& var = *block.add_vars();
  var.set_name(name);
  var.mutable_type()->set_type(kind);
  var.set_persistable(true);
}

Status CheckAttrNames(const OpDef& def, const pb::OpDesc& op) {
  for (const auto& attr : op.attrs()) {
    if (std::ranges::count(def.attrs, attr.name(), &AttrDef::name) == 0) {
      return Mistake(op.type(), ": it has no attribute ", Quote(attr.name()));
    }
  }
  return OkStatus();
}

std::string SlotsText(const google::protobuf::RepeatedPtrField<pb::OpDesc::Var>& slots) {
  return absl::StrJoin(slots, ", ", [](std::string* text, const pb::OpDesc::Var& slot) {
    *text += Cat(slot.parameter(), "=", absl::StrJoin(slot.arguments(), "|"));
  });
}

}  // namespace

pb::ProgramDesc NewProgram() {
  pb::ProgramDesc program;
  program.mutable_version()->set_version(kOpFormsVersion);
  pb::BlockDesc& block = *program.add_blocks();
  block.set_idx(0);
  block.set_parent_idx(-1);
  return program;
}

const pb::VarDesc* FindVar(const pb::BlockDesc& block, std::string_view name) {
  const auto found = std::ranges::find(block.vars(), name, &pb::VarDesc::name);
  return found == block.vars().end() ? nullptr : &*found;
}

StatusOr<Tensor> Describe(const pb::VarDesc& var) {
  const bool selected = var.type().type() == pb::VarType::SELECTED_ROWS;
  const auto& desc = selected ? var.type().selected_rows() : var.type().lod_tensor().tensor();
  const int levels = var.type().lod_tensor().lod_level();
  if ((!selected && var.type().type() != pb::VarType::LOD_TENSOR) ||
      desc.data_type() > pb::VarType::FP64 || levels < 0 || levels > 8) {
    return Mistake("variable ", Quote(var.name()), " is not a tensor of a supported type");
  }
  Tensor tensor{.kind = static_cast<VarKind>(var.type().type()),
                .type = static_cast<DataType>(desc.data_type()),
                .shape = Shape(desc.dims().begin(), desc.dims().end())};
  tensor.lod.resize(levels);
  // Selected rows are declared with the shape of the whole matrix.
  if (selected && !tensor.shape.empty()) tensor.height = std::exchange(tensor.shape[0], kUnknown);
  return tensor;
}

pb::VarDesc MakeVar(std::string_view name, const Tensor& like) {
  pb::VarDesc var;
  var.set_name(std::string(name));
  pb::VarType& type = *var.mutable_type();
  type.set_type(static_cast<pb::VarType::Type>(like.kind));
  const bool selected = like.kind == VarKind::kSelectedRows;
  if (!selected) type.mutable_lod_tensor()->set_lod_level(static_cast<int>(like.lod.size()));
  auto& desc =
      selected ? *type.mutable_selected_rows() : *type.mutable_lod_tensor()->mutable_tensor();
  desc.set_data_type(static_cast<pb::VarType::Type>(like.type));
  desc.mutable_dims()->Add(like.shape.begin(), like.shape.end());
  if (selected) desc.set_dims(0, like.height);
  return var;
}

Status AppendOp(const OpRegistry& registry, const pb::OpDesc& op, pb::BlockDesc& block) {
  std::map<std::string, Tensor> inputs;
  std::map<std::string, Tensor> outputs;
  const auto resolve = [&](const std::string& name, bool is_output) -> StatusOr<Tensor*> {
    if (is_output) return &outputs[name];
    const pb::VarDesc* var = FindVar(block, name);
    if (var == nullptr) return Mistake("there is no variable ", Quote(name));
    OARLOCK_ASSIGN(inputs[name], Describe(*var));
    return &inputs[name];
  };
  OARLOCK_ASSIGN(const OpContext context, BindOp(registry, op, resolve));
  OARLOCK_TRY(CheckAttrNames(*context.def, op));
  if (context.def->infer == nullptr) return Mistake(op.type(), ": use AppendFeed or AppendFetch");
  OARLOCK_TRY(InferShapes(context));
  for (const auto& [name, tensor] : outputs) {
    if (FindVar(block, name) == nullptr) *block.add_vars() = MakeVar(name, tensor);
  }
  *block.add_ops() = op;
  return OkStatus();
}

Names FeedNames(const pb::BlockDesc& block) { return MarkedNames(block, "feed", "Out"); }
Names FetchNames(const pb::BlockDesc& block) { return MarkedNames(block, "fetch", "X"); }

void AppendFeed(std::string_view name, const Tensor& like, pb::BlockDesc& block) {
  const auto column = static_cast<int32_t>(FeedNames(block).size());
  DeclareHolder("feed", pb::VarType::FEED_MINIBATCH, block);
  *block.add_vars() = MakeVar(name, like);
  *block.add_ops() =
      MakeOp("feed", {{"X", {"feed"}}}, {{"Out", {std::string(name)}}}, {{"col", column}});
}

void AppendFetch(std::string_view name, pb::BlockDesc& block) {
  const auto column = static_cast<int32_t>(FetchNames(block).size());
  DeclareHolder("fetch", pb::VarType::FETCH_LIST, block);
  *block.add_ops() =
      MakeOp("fetch", {{"X", {std::string(name)}}}, {{"Out", {"fetch"}}}, {{"col", column}});
}

StatusOr<pb::ProgramDesc> Prune(const pb::ProgramDesc& program, const Names& targets) {
  if (program.blocks_size() != 1) return Mistake("only programs of one block can be pruned");
  const pb::BlockDesc& block = program.blocks(0);
  std::set<std::string> needed(targets.begin(), targets.end());
  std::vector<const pb::OpDesc*> kept;
  for (const pb::OpDesc& op : std::views::reverse(block.ops())) {
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    if (std::ranges::none_of(OutputNames(op), is_needed)) continue;
    kept.push_back(&op);
    for (std::string& name : InputNames(op)) needed.insert(std::move(name));
  }
  pb::ProgramDesc pruned = program;
  pb::BlockDesc& out = *pruned.mutable_blocks(0);
  out.clear_ops();
  int32_t feeds = 0;
  for (const pb::OpDesc* op : std::views::reverse(kept)) {
    *out.add_ops() = op->type() != "feed" ? *op
                                          : MakeOp("feed", {{"X", InputNames(*op)}},
                                                   {{"Out", OutputNames(*op)}}, {{"col", feeds++}});
  }
  for (const std::string& target : targets) {
    if (FindVar(block, target) == nullptr) return Mistake("there is no variable ", Quote(target));
    AppendFetch(target, out);
  }
  RemoveUnusedVars(out);
  return pruned;
}

void RemoveUnusedVars(pb::BlockDesc& block) {
  std::set<std::string> used;
  for (const pb::OpDesc& op : block.ops()) {
    for (const Names& names : {InputNames(op), OutputNames(op)}) {
      used.insert(names.begin(), names.end());
    }
  }
  auto& vars = *block.mutable_vars();
  vars.erase(std::remove_if(vars.begin(), vars.end(),
                            [&](const pb::VarDesc& var) { return !used.contains(var.name()); }),
             vars.end());
}

std::string ToText(const pb::ProgramDesc& program) {
  std::string text;
  const auto add_line = [&](const auto&... parts) { text += Escape(Cat(parts...)) + "\n"; };
  for (const pb::BlockDesc& block : program.blocks()) {
    add_line("block ", block.idx(), ": ", Count(block.vars_size(), "variable"), ", ",
             Count(block.ops_size(), "op"));
    for (const pb::VarDesc& var : block.vars()) {
      const StatusOr<Tensor> tensor = Describe(var);
      add_line("  ", var.persistable() ? "persistable " : "var ", var.name(), ": ",
               pb::VarType::Type_Name(var.type().type()),
               tensor.ok() ? Cat(" ", NameOf(tensor->type), ToString(tensor->shape)) : "",
               tensor.ok() && !tensor->lod.empty() ? Cat(" lod ", tensor->lod.size()) : "");
    }
    for (const pb::OpDesc& op : block.ops()) {
      add_line("  ", op.type(), "(", SlotsText(op.inputs()), ") -> ", SlotsText(op.outputs()));
    }
  }
  return text;
}

}  // namespace oarlock
