// A block is differentiated from its last op to its first. Each variable has the terms of the
// gradient of the value that it holds at that point; passing the op that wrote it uses them up.
//
// A child block gets a gradient block, which its op's gradient runs once for each recorded pass,
// the last first. Outer variables carry gradients from pass to pass, and sum up those of what the
// child only reads.
#include "framework/backward.h"

#include <algorithm>
#include <ranges>

#include "framework/blocks.h"
#include "framework/dependents.h"
#include "framework/var_index.h"

namespace oarlock {
namespace {

// What the passes over all blocks share.
struct Work {
  // `wish`, with a number after it if some block has that name.
  std::string FreshName(const std::string& wish) {
    std::string name = wish;
    for (int& number = numbers[wish]; !names.insert(name).second;) name = Cat(wish, "@", ++number);
    return name;
  }

  const OpRegistry& registry;
  pb::ProgramDesc& program;
  VarSet dependents;
  std::set<std::string> names;
  std::map<std::string, int> numbers;
  VarIndex vars{program};
};

class BlockPass {
 public:
  // The gradient ops of block `forward` go to the end of block `backward`, which may be the same.
  BlockPass(Work& work, int forward, int backward)
      : work_(work), forward_(forward), backward_(backward) {
    for (pb::OpDesc& op : *ForwardBlock().mutable_ops()) {
      for (const std::string& name : UsesOf(work.program, op).writes) last_write_[name] = end();
      ops_.push_back(&op);
    }
  }

  // Position p lies before forward op p.
  int end() const { return static_cast<int>(ops_.size()); }
  bool Depends(const std::string& name) const {
    return work_.dependents.contains(work_.vars.Find(forward_, name));
  }
  bool HasGradient(const std::string& name) const { return terms_.contains(name); }
  void Seed(const std::string& name, const std::string& gradient) { terms_[name] = {gradient}; }

  Status Run() {
    for (int position = end() - 1; position >= 0; --position) {
      const Names written = UsesOf(work_.program, *ops_[position]).writes;
      if (std::ranges::none_of(written, [&](const auto& name) { return HasGradient(name); }))
        continue;
      OARLOCK_ASSIGN(const OpDef* def, work_.registry.Find(ops_[position]->type()));
      OARLOCK_TRY(def->runs_block() ? DifferentiateChild(*def, position)
                                    : DifferentiateOp(*def, position));
    }
    return OkStatus();
  }

  // Uses up the terms of `name`, and names their sum: the gradient of its value at `position`.
  StatusOr<std::string> TakeTotal(const std::string& name, int position) {
    auto node = terms_.extract(name);
    if (node.empty()) return Zeros(name, position);
    std::string total = node.mapped()[0];
    OARLOCK_TRY(node.mapped().size() > 1 ? Sum(node.mapped(), total) : OkStatus());
    return total;
  }

  Status Append(pb::OpDesc op) {
    SetAttr(op, kRoleAttr, kBackwardRole);
    return AppendOp(work_.registry, op, work_.program, backward_, work_.vars);
  }

  // The name under which the value of `name` at `position` is still there when the block has ended.
  std::string ValueAt(const std::string& name, int position) {
    const auto write = last_write_.find(name);
    const pb::VarDesc* var = work_.vars.Find(forward_, name);
    if (write == last_write_.end() || write->second < position || var == nullptr) return name;
    std::string& saved = saves_[{position, name}];
    if (!saved.empty()) return saved;
    saved = work_.FreshName(name + "@SAVED");
    pb::VarDesc& copy = *ForwardBlock().add_vars();
    copy.set_name(saved);
    *copy.mutable_type() = var->type();
    return saved;
  }

  // Call it last.
  void InsertSaves() {
    auto& ops = *ForwardBlock().mutable_ops();
    for (const auto& [place, saved] : std::views::reverse(saves_)) {
      const auto& [position, name] = place;
      *ops.Add() =
          MakeOp("assign", {{"X", {name}}}, {{"Out", {saved}}}, {{"op_role", kBackwardRole}});
      std::rotate(ops.pointer_begin() + position, ops.pointer_end() - 1, ops.pointer_end());
    }
  }

 private:
  pb::BlockDesc& ForwardBlock() { return *work_.program.mutable_blocks(forward_); }

  pb::VarType::Type KindOf(const std::string& gradient) const {
    const pb::VarDesc* var = work_.vars.Find(backward_, gradient);
    return var != nullptr ? var->type().type() : pb::VarType::LOD_TENSOR;
  }

  // The plain names are left to the first block.
  std::string NewGradient(const std::string& name) {
    return work_.FreshName(backward_ == 0 ? GradName(name)
                                          : Cat(GradName(name), "@BLOCK", backward_));
  }

  Status Unary(std::string_view type, const Names& x, const std::string& out,
               const Attrs& attrs = {}) {
    return Append(MakeOp(type, {{"X", x}}, {{"Out", {out}}}, attrs));
  }

  Status Sum(const Names& terms, const std::string& out) {
    return Unary(KindOf(out) == pb::VarType::LOD_TENSOR_ARRAY ? "sum_arrays" : "sum", terms, out);
  }

  StatusOr<std::string> Zeros(const std::string& name, int position, bool as_rows = false) {
    std::string zeros = NewGradient(name);
    OARLOCK_TRY(Unary("fill_zeros_like", {ValueAt(name, position)}, zeros, {{"as_rows", as_rows}}));
    return zeros;
  }

  Names ValuesAt(Names names, int position) {
    for (std::string& name : names) name = ValueAt(name, position);
    return names;
  }

  Status DifferentiateOp(const OpDef& def, int position) {
    const pb::OpDesc& op = *ops_[position];
    const auto depends = [&](const std::string& name) { return Depends(name); };
    const auto listed = [](const Names& slots, const SlotDef& slot) {
      return std::ranges::count(slots, slot.name) > 0;
    };
    Slots inputs;
    Slots outputs;
    for (const SlotDef& slot : def.inputs) {
      const Names names = InputsOf(op, slot);
      const bool flows = def.gradient.of.empty() || listed(def.gradient.of, slot);
      if (flows && std::ranges::any_of(names, depends)) outputs[GradName(slot.name)] = names;
    }
    const auto is_wanted = [&](const SlotDef& slot) {
      return !slot.constant && std::ranges::any_of(Arguments(op, slot.name), [&](const auto& name) {
        return HasGradient(name);
      });
    };
    if (!outputs.empty() && std::ranges::any_of(def.outputs, is_wanted)) {
      if (def.gradient.of.empty()) {
        return Mistake(op.type(), ": it has no gradient, yet the loss depends on it");
      }
      OARLOCK_ASSIGN(inputs, GradientInputs(def, position));
    }
    for (const std::string& name : OutputNames(op)) terms_.erase(name);
    if (inputs.empty()) return OkStatus();
    for (auto& [slot, names] : outputs) {
      for (std::string& name : names) {
        name =
            Depends(name) ? terms_[name].emplace_back(NewGradient(name)) : std::string(kEmptyName);
      }
    }
    pb::OpDesc gradient = MakeOp(op.type() + "_grad", inputs, outputs);
    for (const AttrDef& attr : def.attrs) {
      if (const auto value = FindAttr(op, attr.name)) SetAttr(gradient, attr.name, *value);
    }
    return Append(std::move(gradient));
  }

  StatusOr<Slots> GradientInputs(const OpDef& def, int position) {
    const pb::OpDesc& op = *ops_[position];
    Slots inputs;
    for (const std::string& slot : def.gradient.reads) {
      const bool is_output = std::ranges::count(def.outputs, slot, &SlotDef::name) > 0;
      inputs[slot] = ValuesAt(Arguments(op, slot), is_output ? position + 1 : position);
    }
    for (const SlotDef& slot : def.outputs) {
      if (slot.constant) continue;
      for (const std::string& name : Arguments(op, slot.name)) {
        OARLOCK_ASSIGN(inputs[GradName(slot.name)].emplace_back(), TakeTotal(name, position + 1));
      }
    }
    return inputs;
  }

  Status DifferentiateChild(const OpDef& def, int position) {
    pb::OpDesc& op = *ops_[position];
    const int child = AttrOr(op, def.attrs[0].name, BlockIndex()).value;
    if (child < 0 || def.outputs.back().kind != VarKind::kStepScopes ||
        AttrOr(op, "is_test", false)) {
      return Mistake(op.type(), ": it keeps no record of its passes, yet the loss depends on it");
    }
    OARLOCK_ASSIGN(const int block, AppendBlock(work_.program, backward_));
    work_.program.mutable_blocks(block)->set_forward_block_idx(child);
    BlockPass inner(work_, child, block);
    ListUses(work_.program, def, op);
    const Uses uses = UsesOf(work_.program, op);

    std::map<std::string, std::string> carriers;
    for (const std::string& name : Arguments(op, "Out")) {
      if (!Depends(name)) continue;
      OARLOCK_ASSIGN(const std::string total, TakeTotal(name, position + 1));
      OARLOCK_TRY(Unary("assign", {total}, carriers[name] = NewGradient(name)));
      inner.Seed(name, carriers[name]);
    }
    OARLOCK_TRY(inner.Run());
    for (const auto& [name, carrier] : carriers) {
      OARLOCK_ASSIGN(const std::string total, inner.TakeTotal(name, 0));
      OARLOCK_TRY(total != carrier ? inner.Unary("assign", {total}, carrier) : OkStatus());
      Seed(name, carrier);
    }
    for (const std::string& name : uses.reads) {
      // The op's own inputs may share their names with the child's variables.
      if (!inner.HasGradient(name) || work_.vars.FindIn(child, name) != nullptr) continue;
      OARLOCK_ASSIGN(const std::string term, inner.TakeTotal(name, 0));
      const bool as_rows = inner.KindOf(term) == pb::VarType::SELECTED_ROWS;
      OARLOCK_ASSIGN(const std::string sum, HasGradient(name) ? TakeTotal(name, position)
                                                              : Zeros(name, position, as_rows));
      OARLOCK_TRY(inner.Sum({sum, term}, sum));
      Seed(name, sum);
    }
    inner.InsertSaves();
    ListUses(work_.program, def, op);
    const std::string& scopes = def.outputs.back().name;
    return Append(MakeOp(op.type() + "_grad",
                         {{scopes, ValuesAt(Arguments(op, scopes), position + 1)}}, {},
                         {{def.attrs[0].name, BlockIndex{block}}}));
  }

  Work& work_;
  int forward_;
  int backward_;
  std::vector<pb::OpDesc*> ops_;
  std::map<std::string, int> last_write_;
  std::map<std::string, Names> terms_;
  std::map<std::pair<int, std::string>, std::string> saves_;  // By position and variable.
};

// For each variable that an op of the block writes, the position of the last such op.
std::map<std::string, int> LastWriters(const pb::BlockDesc& block) {
  std::map<std::string, int> writers;
  for (int op = 0; op < block.ops_size(); ++op) {
    for (const std::string& name : OutputNames(block.ops(op))) writers[name] = op;
  }
  return writers;
}

StatusOr<std::string> LossGradient(Work& work, BlockPass& pass, const std::string& loss) {
  const pb::BlockDesc& block = work.program.blocks(0);
  std::string name = GradName(loss);
  if (FindVar(block, name) != nullptr) {
    const std::map<std::string, int> writers = LastWriters(block);
    if (!writers.contains(name) || IsForwardOp(block.ops(writers.at(name)))) return name;
  }
  name = work.FreshName(name);
  OARLOCK_TRY(
      pass.Append(MakeOp("fill_any_like", {{"X", {loss}}}, {{"Out", {name}}}, {{"value", 1.0F}})));
  return name;
}

StatusOr<std::map<std::string, Gradient>> Differentiate(const OpRegistry& registry,
                                                        const std::string& loss,
                                                        pb::ProgramDesc& program,
                                                        const std::set<std::string>& no_grad) {
  Work work{registry, program, FindDependents(registry, program, no_grad)};
  for (const pb::BlockDesc& block : program.blocks()) {
    for (const pb::VarDesc& var : block.vars()) work.names.insert(var.name());
  }
  BlockPass pass(work, 0, 0);
  if (!pass.Depends(loss)) {
    return Mistake("the loss ", Quote(loss), " is not a variable that depends on a parameter");
  }
  const pb::BlockDesc& block = program.blocks(0);
  Names parameters;
  for (const pb::VarDesc& var : block.vars()) {
    if (IsParameter(var)) parameters.push_back(var.name());
  }
  OARLOCK_ASSIGN(const std::string seed, LossGradient(work, pass, loss));
  pass.Seed(loss, seed);
  OARLOCK_TRY(pass.Run());
  std::map<std::string, Gradient> gradients;
  for (const std::string& name : parameters) {
    if (!pass.HasGradient(name)) continue;
    OARLOCK_ASSIGN(gradients[name].name, pass.TakeTotal(name, 0));
  }
  pass.InsertSaves();
  std::map<std::string, int> writers = LastWriters(block);
  for (auto& [name, gradient] : gradients)
    gradient.op = writers.try_emplace(gradient.name, -1).first->second;
  return gradients;
}

}  // namespace

StatusOr<std::map<std::string, Gradient>> AppendBackward(const OpRegistry& registry,
                                                         const std::string& loss,
                                                         pb::ProgramDesc& program,
                                                         const std::set<std::string>& no_grad) {
  OARLOCK_TRY(CheckNesting(program));
  // The real run then cannot fail half-way, and it keeps the addresses of the program's parts.
  pb::ProgramDesc trial = program;
  OARLOCK_TRY(Differentiate(registry, loss, trial, no_grad).status());
  return Differentiate(registry, loss, program, no_grad);
}

StatusOr<std::map<std::string, std::string>> AppendBackward(const OpRegistry& registry,
                                                            const std::string& loss,
                                                            pb::BlockDesc& block,
                                                            const std::set<std::string>& no_grad) {
  pb::ProgramDesc program = NewProgram();
  *program.mutable_blocks(0) = block;
  OARLOCK_TRY(CheckStructure(program));
  OARLOCK_ASSIGN(const auto gradients, AppendBackward(registry, loss, program, no_grad));
  block = program.blocks(0);
  std::map<std::string, std::string> names;
  for (const auto& [parameter, gradient] : gradients) names[parameter] = gradient.name;
  return names;
}

}  // namespace oarlock
