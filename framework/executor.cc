#include "framework/executor.h"

#include <algorithm>

#include "framework/limits.h"

namespace oarlock {
namespace {

bool IsEmpty(const Tensor& tensor) {
  return (tensor.kind == VarKind::kSelectedRows ? tensor.shape[0] : tensor.size()) == 0;
}

}  // namespace

void Executor::Block::Clear() const {
  for (Tensor* variable : own) variable->kind = VarKind::kNothing;
  for (const auto& [variable, empty] : arrays) *variable = empty;
}

Status Executor::Block::Run() {
  executor->loop_work_ += 1 + std::ssize(calls) + std::ssize(changing);
  if (executor->loop_work_ > kMostLoopWork) {
    return Mistake("the loops do not end: their passes came to more than ",
                   WithCommas(kMostLoopWork), " ops and variables in one run");
  }
  if (executor->wanted_ != nullptr) {
    OARLOCK_TRY((*executor->wanted_)());
  }
  Clear();
  for (Call& call : calls) {
    OARLOCK_TRY(executor->Make(call));
  }
  return OkStatus();
}

bool Executor::Block::Writes(const Tensor* variable) const {
  return std::ranges::any_of(calls, [&](const Call& call) {
    return std::ranges::count(call.outputs, variable, &Output::variable) > 0 ||
           (call.child != nullptr && call.child->Writes(variable));
  });
}

size_t Executor::CallsBefore(size_t fetch) const {
  const auto writes = [&](const Call& call) {
    return std::ranges::count(call.outputs, fetches_[fetch], &Output::variable) > 0 ||
           (call.child != nullptr && call.child->Writes(fetches_[fetch]));
  };
  const std::vector<Call>& calls = blocks_[0].calls;
  return calls.rend() - std::find_if(calls.rbegin(), calls.rend(), writes);
}

Status Executor::Run(Arena& scratch, const StillWanted& wanted) {
  Begin(scratch);
  wanted_ = wanted ? &wanted : nullptr;
  return RunUntil(calls());
}

void Executor::Begin(Arena& scratch) {
  device_->BeginRun();
  scratch_ = &scratch;
  scratch.Reset();
  kept_.Reset();
  recycler_.Forget();
  scopes_.clear();
  for (const Block& block : blocks_) block.Clear();
  wanted_ = nullptr;
  calls_made_ = 0;
  loop_work_ = 0;
}

Status Executor::RunUntil(size_t calls) {
  for (; calls_made_ < calls; ++calls_made_) {
    OARLOCK_TRY(Make(blocks_[0].calls[calls_made_]));
  }
  for (size_t i = 0; calls_made_ == this->calls() && i < fetches_.size(); ++i) {
    if (fetches_[i]->kind != VarKind::kNothing) continue;
    return Mistake("variable ", Quote(fetch_names_[i]), " is wanted, but no op gave it a value");
  }
  return OkStatus();
}

Status Executor::Make(Call& call) {
  const bool allocates = call.op.def->allocates;
  call.op.scratch = scratch_;
  OARLOCK_TRY(InferShapes(call.op));
  bool has_work = allocates;
  for (Output& output : call.outputs) {
    if (allocates) break;
    OARLOCK_TRY(Annotate(Allocate(output), call.op.def->type));
    has_work |= !IsEmpty(*output.written);
  }
  OARLOCK_TRY(has_work ? Annotate((*call.kernel)(call.op), call.op.def->type) : OkStatus());
  OARLOCK_TRY(has_work && watcher_ ? watcher_(call.op) : OkStatus());
  for (const Output& output : call.outputs) {
    OARLOCK_TRY(allocates && output.kept ? Keep(call.op, *output.written) : OkStatus());
    if (output.written != output.variable) *output.variable = *output.written;
  }
  for (const Output* dead : call.last_uses) recycler_.Give(dead->memory);
  return OkStatus();
}

Status Executor::Allocate(Output& output) {
  Tensor& tensor = *output.written;
  if (output.kept) return AllocateIn(kept_, tensor);
  if (output.buffer != nullptr) {
    output.buffer->Reset();
    return AllocateIn(*output.buffer, tensor);
  }
  OARLOCK_TRY(CheckShape(tensor.shape, /*may_be_unknown=*/false));
  const size_t bytes = tensor.bytes();
  output.memory = tensor.kind == VarKind::kLodTensor ? recycler_.Take(bytes) : Recycler::Span();
  if (output.memory.data == nullptr) {
    OARLOCK_TRY(AllocateIn(*scratch_, tensor));
    output.memory = {tensor.data, bytes};
  }
  tensor.data = output.memory.data;
  return OkStatus();
}

Status Executor::Keep(const OpContext& op, Tensor& tensor) {
  if (!tensor.has_memory()) return OkStatus();
  const Tensor shared = tensor;
  OARLOCK_TRY(AllocateIn(kept_, tensor));
  OARLOCK_TRY(op.device->Copy(tensor.data, shared.data, tensor.bytes()));
  if (tensor.kind != VarKind::kSelectedRows) return OkStatus();
  return op.device->Copy(tensor.row_ids, shared.row_ids, tensor.shape[0] * sizeof(int64_t));
}

}  // namespace oarlock
