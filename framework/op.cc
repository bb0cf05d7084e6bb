#include "framework/op.h"

#include <algorithm>
#include <deque>

namespace oarlock {
namespace {

OpDef GradientOf(const OpDef& forward) {
  OpDef grad{.type = forward.type + "_grad",
             .doc = Cat("The gradient of ", forward.type, "."),
             .attrs = forward.attrs,
             .infer = forward.gradient.infer,
             .allocates = forward.allocates,
             .forward = &forward};
  if (grad.infer == nullptr) grad.infer = ShapeGradientsLikeInputs;
  for (const auto* slots : {&forward.inputs, &forward.outputs}) {
    for (SlotDef slot : *slots) {
      slot.optional |= std::ranges::count(forward.gradient.reads, slot.name) == 0;
      slot.defaults_to.clear();
      grad.inputs.push_back(slot);
    }
  }
  for (SlotDef slot : forward.outputs) {
    slot.name = GradName(slot.name);
    slot.optional |= slot.constant;
    grad.inputs.push_back(slot);
  }
  for (SlotDef slot : forward.inputs) {
    slot.name = GradName(slot.name);
    slot.optional = true;
    grad.outputs.push_back(slot);
  }
  return grad;
}

Status CheckTypes(const OpContext& op) {
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const SlotDef& slot = op.def->inputs[i];
    for (const Tensor* input : op.inputs[i]) {
      if (slot.any_kind) continue;
      if (input->kind != slot.kind &&
          !(slot.selected_rows && input->kind == VarKind::kSelectedRows)) {
        return Mistake(slot.name, " must be ", NameOf(slot.kind), ", not ", NameOf(input->kind));
      }
      if (!slot.any_type && input->has_memory() && input->type != slot.type) {
        return Mistake(slot.name, " must be ", NameOf(slot.type), ", not ", NameOf(input->type));
      }
    }
  }
  return OkStatus();
}

Status CheckOutputShapes(const OpContext& op) {
  for (const auto& slot : op.outputs) {
    for (const Tensor* output : slot) {
      if (output == nullptr || output->kind == VarKind::kNothing) continue;
      OARLOCK_TRY(CheckShape(output->shape, /*may_be_unknown=*/true));
    }
  }
  return OkStatus();
}

// Gradient kernels trust their inputs to fit each other as the forward op's did.
Status CheckAgainstForward(const OpContext& op, const OpContext& forward) {
  OARLOCK_TRY(forward.def->infer(forward));
  const size_t first = forward.inputs.size();
  for (size_t slot = first; slot < op.inputs.size(); ++slot) {
    for (size_t i = 0; i < op.inputs[slot].size(); ++i) {
      const Tensor& given = *op.inputs[slot][i];
      const Tensor& due = *forward.outputs[(slot - first) % forward.outputs.size()][i];
      if (!due.has_memory()) continue;
      if (given.kind == due.kind && given.type == due.type && Agree(given.shape, due.shape))
        continue;
      return Mistake(op.def->inputs[slot].name, " must be ", NameOf(due.kind), " of ",
                     NameOf(due.type), ToString(due.shape), ", not ", NameOf(given.kind), " of ",
                     NameOf(given.type), ToString(given.shape));
    }
  }
  return OkStatus();
}

}  // namespace

struct OpContext::Forward {
  OpContext op;
  std::deque<Tensor> outputs;
};

Status BindForward(OpContext& op) {
  const OpDef& def = *op.def->forward;
  op.forward = std::make_shared<OpContext::Forward>();
  OpContext& forward = op.forward->op = {.def = &def, .attrs = op.attrs};
  for (size_t slot = 0; slot < def.inputs.size(); ++slot) {
    const std::string& name = def.inputs[slot].name;
    std::vector<Tensor*>& inputs = forward.inputs.emplace_back(op.inputs[slot]);
    const size_t gradients = op.outputs[slot].size();
    const bool has_gradient = std::ranges::count(def.gradient.of, name) > 0;
    if (inputs.empty() && has_gradient && std::ranges::count(def.gradient.reads, name) == 0) {
      inputs.assign(std::max<size_t>(gradients, 1), op.OutGrads()[0]);
    }
    if (gradients > 0 && !has_gradient) return Mistake(name, " has no gradient");
    if (gradients > 0 && gradients != inputs.size()) {
      return Mistake(GradName(name), " needs one variable for each of ", name);
    }
  }
  for (int slot = 0; slot < std::ssize(def.outputs); ++slot) {
    const size_t values = op.inputs[def.inputs.size() + slot].size();
    const size_t gradients = op.OutGrads(slot).size();
    if (values > 0 && gradients > 0 && values != gradients) {
      return Mistake(def.outputs[slot].name, " and its gradient need as many variables");
    }
    forward.outputs.emplace_back(std::max({values, gradients, size_t{1}}));
    for (Tensor*& output : forward.outputs.back()) output = &op.forward->outputs.emplace_back();
  }
  return OkStatus();
}

Status AllocateIn(Arena& arena, Tensor& tensor) {
  OARLOCK_TRY(CheckShape(tensor.shape, /*may_be_unknown=*/false));
  OARLOCK_ASSIGN(tensor.data, arena.Allocate(tensor.bytes()));
  if (tensor.kind == VarKind::kSelectedRows) {
    OARLOCK_ASSIGN(tensor.row_ids, arena.Take<int64_t>(tensor.shape[0]));
  }
  return OkStatus();
}

Status OpContext::Allocate(Tensor& tensor) const { return AllocateIn(*scratch, tensor); }

StatusOr<std::vector<int64_t>> OpContext::Download(const int64_t* values, size_t count) const {
  std::vector<int64_t> copy(count);
  OARLOCK_TRY(device->Download(copy.data(), values, count * sizeof(int64_t)));
  return copy;
}

StatusOr<const int64_t*> OpContext::Upload(std::span<const int64_t> values) const {
  OARLOCK_ASSIGN(int64_t* copy, Scratch<int64_t>(values.size()));
  OARLOCK_TRY(device->Upload(copy, values.data(), values.size_bytes()));
  return copy;
}

const Tensor& OpContext::ForwardOut(int slot) const {
  return *inputs[def->forward->inputs.size() + slot][0];
}

OpContext::Slot OpContext::OutGrads(int slot) const {
  return inputs[def->forward->inputs.size() + def->forward->outputs.size() + slot];
}

void OpRegistry::Add(OpDef def) {
  if (!def.statistics.running.empty()) {
    def.couples_rows = [](const OpContext& op) {
      return std::ranges::none_of(op.def->statistics.frozen_by,
                                  [&](int flag) { return op.Attr<bool>(flag); });
    };
  }
  const std::string type = def.type;
  const auto [entry, added] = ops_.emplace(type, std::move(def));
  OARLOCK_CHECK(added);
  if (!entry->second.gradient.of.empty()) Add(GradientOf(entry->second));
}

void OpRegistry::AddKernel(std::string_view type, std::string_view device_kind, Kernel kernel) {
  const auto entry = ops_.find(type);
  OARLOCK_CHECK(entry != ops_.end());
  OARLOCK_CHECK(entry->second.kernels.emplace(device_kind, std::move(kernel)).second);
}

StatusOr<const OpDef*> OpRegistry::Find(std::string_view type) const {
  if (const auto entry = ops_.find(type); entry != ops_.end()) return &entry->second;
  std::vector<std::string> known;
  known.reserve(ops_.size());
  for (const auto& [name, def] : ops_) known.push_back(name);
  return Mistake("unknown op ", Quote(type), "; the nearest is ", Quote(Nearest(type, known)));
}

Status InferShapes(const OpContext& op) {
  Status status = CheckTypes(op);
  if (status.ok() && op.forward != nullptr) status = CheckAgainstForward(op, op.forward->op);
  if (status.ok()) status = op.def->infer(op);
  if (status.ok()) status = CheckOutputShapes(op);
  return Annotate(status, op.def->type);
}

Status ShapeGradientsLikeInputs(const OpContext& op) {
  for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
    const std::vector<Tensor*>& inputs = op.inputs[slot];
    for (size_t i = 0; i < op.outputs[slot].size(); ++i) {
      if (Tensor* grad = op.outputs[slot][i]) {
        grad->ShapeLike(i < inputs.size() ? *inputs[i] : op.OutGrad());
      }
    }
  }
  return OkStatus();
}

}  // namespace oarlock
