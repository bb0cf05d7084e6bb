// The part of program.h that puts ops into blocks.
#include "framework/program.h"

#include <algorithm>
#include <deque>

#include "base/hash.h"
#include "framework/blocks.h"
#include "framework/var_index.h"

namespace oarlock {
namespace {

using Finder = std::function<const pb::VarDesc*(std::string_view name)>;

Finder FinderIn(const pb::ProgramDesc& program, int block) {
  return [&program, block](std::string_view name) { return FindVar(program, block, name); };
}

StatusOr<std::vector<pb::VarDesc>> Infer(const OpRegistry& registry, const pb::OpDesc& op,
                                         const Finder& find) {
  std::deque<Tensor> inputs;
  std::map<std::string, Tensor> outputs;
  const auto resolve = [&](const std::string& name, const SlotDef& slot,
                           bool is_output) -> StatusOr<Tensor*> {
    if (is_output) return &(outputs[name] = {.kind = VarKind::kNothing});
    const pb::VarDesc* var = find(name);
    if (var == nullptr && !slot.defaults_to.empty()) return &inputs.emplace_back(Tensor{slot.kind});
    if (var == nullptr) return Mistake("there is no variable ", Quote(name));
    OARLOCK_ASSIGN(inputs.emplace_back(), Describe(*var));
    return &inputs.back();
  };
  OARLOCK_ASSIGN(const OpContext context, BindOp(registry, op, resolve));
  std::vector<pb::VarDesc> vars;
  if (context.def->infer == nullptr) return vars;
  OARLOCK_TRY(InferShapes(context));
  for (const auto& [name, tensor] : outputs) {
    if (tensor.kind != VarKind::kNothing) vars.push_back(MakeVar(name, tensor));
  }
  return vars;
}

std::string Text(const Tensor& tensor) {
  if (tensor.shape.empty() && !tensor.has_memory()) return NameOf(tensor.kind);
  return Cat(NameOf(tensor.kind), " of ", NameOf(tensor.type), ToString(tensor.shape));
}

Status CheckFits(const pb::OpDesc& op, const pb::VarDesc& made, const pb::VarDesc& declared) {
  OARLOCK_ASSIGN(const Tensor value, Describe(made));
  OARLOCK_ASSIGN(const Tensor var, Describe(declared));
  if (value.kind == var.kind &&
      (!IsDescribed(made) || (value.type == var.type && Agree(value.shape, var.shape)))) {
    return OkStatus();
  }
  return Mistake(op.type(), ": it gives ", Text(value), ", but ", Quote(made.name()), " is ",
                 Text(var));
}

Status Append(const OpRegistry& registry, const pb::OpDesc& op, const Finder& find,
              pb::BlockDesc& block) {
  OARLOCK_ASSIGN(std::vector<pb::VarDesc> outputs, Infer(registry, op, find));
  pb::OpDesc completed = op;
  OARLOCK_TRY(CompleteAttrs(registry, completed));
  for (const pb::VarDesc& made : outputs) {
    const pb::VarDesc* declared = find(made.name());
    if (declared != nullptr && IsDescribed(*declared)) {
      OARLOCK_TRY(CheckFits(op, made, *declared));
    }
  }
  for (pb::VarDesc& made : outputs) {
    // The caller lent the program for changing.
    auto* declared = const_cast<pb::VarDesc*>(find(made.name()));
    if (declared == nullptr) {
      *block.add_vars() = std::move(made);
    } else if (!IsDescribed(*declared)) {
      *declared->mutable_type() = made.type();
    }
  }
  *block.add_ops() = op;
  return OkStatus();
}

Status Append(const OpRegistry& registry, const pb::OpDesc& op, const Finder& find,
              pb::ProgramDesc& program, int block) {
  OARLOCK_ASSIGN(const OpDef* def, registry.Find(op.type()));
  pb::OpDesc listed = op;
  if (def->runs_block()) {
    OARLOCK_TRY(CheckNesting(program, op, block));
    ListUses(program, *def, listed);
  }
  return Append(registry, listed, find, *program.mutable_blocks(block));
}

Status CheckOp(const OpRegistry& registry, const pb::OpDesc& op, const Finder& find) {
  OARLOCK_ASSIGN(const std::vector<pb::VarDesc> outputs, Infer(registry, op, find));
  for (const std::string& name : OutputNames(op)) {
    if (find(name) == nullptr) return Mistake(op.type(), ": there is no variable ", Quote(name));
  }
  for (const pb::VarDesc& made : outputs) {
    const pb::VarDesc* declared = find(made.name());
    OARLOCK_TRY(declared != nullptr ? CheckFits(op, made, *declared) : OkStatus());
  }
  return OkStatus();
}

}  // namespace

StatusOr<std::vector<pb::VarDesc>> InferOutputs(const OpRegistry& registry, const pb::OpDesc& op,
                                                const pb::ProgramDesc& program, int block) {
  return Infer(registry, op, FinderIn(program, block));
}

Status AppendOp(const OpRegistry& registry, const pb::OpDesc& op, pb::ProgramDesc& program,
                int block) {
  return Append(registry, op, FinderIn(program, block), program, block);
}

Status AppendOp(const OpRegistry& registry, const pb::OpDesc& op, pb::ProgramDesc& program,
                int block, const VarIndex& vars) {
  const Finder find = [&](std::string_view name) { return vars.Find(block, name); };
  return Append(registry, op, find, program, block);
}

Status AppendOp(const OpRegistry& registry, const pb::OpDesc& op, pb::BlockDesc& block) {
  if (!ChildBlocks(op).empty()) return Mistake(op.type(), ": a lone block has no child to run");
  return Append(registry, op, [&](std::string_view name) { return FindVar(block, name); }, block);
}

Status CheckProgram(const OpRegistry& registry, const pb::ProgramDesc& program) {
  OARLOCK_TRY(CheckStructure(program));
  OARLOCK_TRY(CheckNesting(program));
  const VarIndex vars(program);
  for (const pb::BlockDesc& block : program.blocks()) {
    const Finder find = [&](std::string_view name) { return vars.Find(block.idx(), name); };
    for (int i = 0; i < block.ops_size(); ++i) {
      OARLOCK_TRY(Annotate(CheckOp(registry, block.ops(i), find),
                           Cat("op ", i, " of block ", block.idx())));
    }
  }
  return OkStatus();
}

void SeedRandomOps(uint64_t seed, pb::ProgramDesc& program) {
  for (pb::BlockDesc& block : *program.mutable_blocks()) {
    for (pb::OpDesc& op : *block.mutable_ops()) {
      const Names out = Arguments(op, "Out");
      const bool is_random = op.type().ends_with("_random") || op.type() == "dropout";
      if (!is_random || out.empty() || AttrOr(op, "seed", 0) != 0) continue;
      SetAttr(op, "seed", static_cast<int32_t>(Hash64(out[0], seed) >> 33));
    }
  }
}

}  // namespace oarlock
