#include "engine/gpu/op_audit.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include <absl/strings/str_format.h>

#include "base/random.h"
#include "base/thread_pool.h"
#include "kernels/portable/number.h"

namespace oarlock {
namespace {

// A result may be off by this many times what rounding its inputs does to it.
constexpr double kMargin = 8;

// The typical share by which a product's input is rounded. In fp32 none is, and this stands for the
// order of long sums and for each library's own exp and log.
double Rounding(Precision precision) {
  if (precision == Precision::kFp32) return 0x1p-16;
  return precision == Precision::kTf32 ? 0x1p-11 : 0x1p-9;
}

using Slots = std::vector<std::vector<Tensor*>>;

// The tensors of all slots, in order. Those that are left out are not among them.
std::vector<Tensor*> Flat(const Slots& slots) {
  std::vector<Tensor*> all;
  for (const auto& slot : slots) std::ranges::remove_copy(slot, std::back_inserter(all), nullptr);
  return all;
}

StatusOr<std::vector<HostTensor>> Download(Device& device, const Slots& slots) {
  std::vector<HostTensor> values;
  for (const Tensor* tensor : Flat(slots)) {
    OARLOCK_ASSIGN(values.emplace_back(), HostTensor::Receive(device, *tensor));
  }
  return values;
}

std::string NameOfOutput(const OpContext& op, size_t index) {
  const Tensor* output = Flat(op.outputs)[index];
  size_t slot = 0;
  while (std::ranges::count(op.outputs[slot], output) == 0) ++slot;
  return Cat(op.def->outputs[slot].name, ToString(output->shape));
}

// The outputs that the CPU gives for the op of `like`, on these inputs.
StatusOr<std::vector<HostTensor>> RunOnCpu(const OpContext& like,
                                           const std::vector<HostTensor>& inputs) {
  CpuDevice cpu;
  Arena memory(&cpu);
  std::deque<Tensor> tensors;
  OpContext op{like.def, like.inputs, like.outputs, like.attrs, &cpu, &memory};
  for (Slots* slots : {&op.inputs, &op.outputs}) {
    for (std::vector<Tensor*>& slot : *slots) {
      for (Tensor*& tensor : slot) tensor = tensor != nullptr ? &tensors.emplace_back() : nullptr;
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    OARLOCK_ASSIGN(tensors[i], inputs[i].Send(cpu, memory));
  }
  OARLOCK_TRY(op.def->forward != nullptr ? BindForward(op) : OkStatus());
  OARLOCK_TRY(InferShapes(op));
  for (Tensor* output : Flat(op.outputs)) {
    OARLOCK_TRY(op.def->allocates ? OkStatus() : op.Allocate(*output));
  }
  const FlushDenormals as_in_training;
  OARLOCK_TRY(op.def->kernels.find(CpuDevice::kKind)->second(op));
  return Download(cpu, op.outputs);
}

std::vector<HostTensor> Perturbed(std::vector<HostTensor> inputs, double share, Random& random) {
  for (HostTensor& input : inputs) {
    if (input.type != DataType::kFloat32) continue;
    for (float& value : std::span(reinterpret_cast<float*>(input.bytes.data()),
                                  input.bytes.size() / sizeof(float))) {
      value *= static_cast<float>(random.Below(2) == 0 ? 1 + share : 1 - share);
    }
  }
  return inputs;
}

// How far rounding the inputs moves an output. That can be much of its size, where terms cancel or
// values tie.
StatusOr<double> Sensitivity(const OpContext& op, const std::vector<HostTensor>& inputs,
                             size_t output, std::span<const float> expected, double rounding) {
  // One trial may happen to leave a single number as it was.
  constexpr int kTrials = 4;
  Random random({1});
  double farthest = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    OARLOCK_ASSIGN(const auto moved, RunOnCpu(op, Perturbed(inputs, rounding, random)));
    farthest = std::max(farthest, Distance(NumbersOf(moved[output]), expected));
  }
  return farthest;
}

}  // namespace

double Tolerance(Precision precision) { return kMargin * Rounding(precision); }

double Norm(std::span<const float> values) {
  double squares = 0;
  for (const double value : values) squares += std::isfinite(value) ? value * value : 0;
  return std::sqrt(squares);
}

double Distance(std::span<const float> a, std::span<const float> b) {
  if (a.size() != b.size()) return INFINITY;
  double squares = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::isfinite(a[i]) != std::isfinite(b[i])) return INFINITY;
    if (std::isfinite(a[i])) squares += std::pow(double{a[i]} - b[i], 2);
  }
  return std::sqrt(squares);
}

std::string Percent(double share) {
  return std::isfinite(share) ? absl::StrFormat("%.3g%%", 100 * share) : "any measure";
}

std::vector<float> NumbersOf(const HostTensor& tensor) {
  const portable::Elements elements{tensor.type, const_cast<std::byte*>(tensor.bytes.data())};
  const bool is_selected = tensor.kind == VarKind::kSelectedRows;
  const int64_t count = Product(tensor.shape);
  const int64_t width = Product(tensor.shape, 1);
  std::vector<float> numbers(is_selected ? tensor.height * width : count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = is_selected ? tensor.row_ids[i / width] : 0;
    // Only a broken kernel gives such a row.
    if (is_selected && (row < 0 || row >= tensor.height)) return std::vector(numbers.size(), NAN);
    numbers[is_selected ? row * width + i % width : i] += static_cast<float>(elements.Get(i).real);
  }
  return numbers;
}

Status OpAudit::Check(const OpContext& op) {
  ++ops_;
  if (op.def->runs_block() || !std::ranges::all_of(Flat(op.inputs), &Tensor::has_memory) ||
      !std::ranges::all_of(Flat(op.outputs), &Tensor::has_memory)) {
    if (skipped_op_.empty()) skipped_op_ = op.def->type;
    return OkStatus();
  }
  OARLOCK_ASSIGN(const auto inputs, Download(*op.device, op.inputs));
  OARLOCK_ASSIGN(const auto outputs, Download(*op.device, op.outputs));
  OARLOCK_ASSIGN(const auto cpu_outputs, RunOnCpu(op, inputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::vector<float> expected = NumbersOf(cpu_outputs[i]);
    const bool has_same_lod = outputs[i].lod == cpu_outputs[i].lod;
    const double distance = has_same_lod ? Distance(NumbersOf(outputs[i]), expected) : INFINITY;
    const double allowed = Tolerance(precision_) * Norm(expected);
    if (distance <= allowed) continue;
    OARLOCK_ASSIGN(const double moved, Sensitivity(op, inputs, i, expected, Rounding(precision_)));
    if (std::isfinite(distance) && distance <= allowed + kMargin * moved) continue;
    finding_ = Cat(op.def->type, ", number ", ops_, " in the order of running, whose output ",
                   NameOfOutput(op, i), " differs by ", Percent(distance / Norm(expected)));
    return absl::InternalError(finding_);
  }
  return OkStatus();
}

}  // namespace oarlock
