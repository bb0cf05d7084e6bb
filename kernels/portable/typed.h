#pragma once

#include "kernels/ops/typed.h"
#include "kernels/portable/number.h"
#include "kernels/portable/portable.h"

namespace oarlock::portable {

// `to` may be null.
template <typename On>
Status Convert(const OpContext& op, const Tensor& from, const Tensor* to) {
  if (to == nullptr) return OkStatus();
  const Elements in = Elements::Of(from);
  const Elements out = Elements::Of(*to);
  return On::Launch(op, to->size(), [=] OARLOCK_KERNEL(int64_t i) { out.Set(i, in.Get(i)); });
}

template <typename On>
Status Increment(const OpContext& op) {
  const Elements x = Elements::Of(op.In(0));
  const Elements out = Elements::Of(op.Out());
  const Number step = Number::OfReal(op.Attr<float>(IncrementOp::kStep));
  return On::Launch(op, op.Out().size(), [=] OARLOCK_KERNEL(int64_t i) {
    const Number old = x.Get(i);
    const uint64_t whole = static_cast<uint64_t>(old.whole) + static_cast<uint64_t>(step.whole);
    out.Set(i, {old.real + step.real, static_cast<int64_t>(whole)});
  });
}

template <typename T>
OARLOCK_ANYWHERE int OrderOf(T a, T b) {
  return a < b ? kLess : a > b ? kGreater : a == b ? kEqual : kUnordered;
}

template <typename On>
Status Compare(const OpContext& op, int orders) {
  const Elements x = Elements::Of(op.In(0));
  const Elements y = Elements::Of(op.In(1));
  const int64_t stride = op.In(1).size() == 1 ? 0 : 1;
  auto* out = static_cast<uint8_t*>(op.Out().data);
  return On::Launch(op, op.Out().size(), [=] OARLOCK_KERNEL(int64_t i) {
    const Number a = x.Get(i);
    const Number b = y.Get(i * stride);
    const int order = x.floating() ? OrderOf(a.real, b.real) : OrderOf(a.whole, b.whole);
    out[i] = (order & orders) != 0 ? 1 : 0;
  });
}

// True where the number of true ones, of the first input and the last, is in [least, most].
template <typename On>
Status Logical(const OpContext& op, int least, int most) {
  const Tensor& last = *op.inputs.back()[0];
  const Elements x = Elements::Of(op.In(0));
  const Elements y = Elements::Of(last);
  const int64_t stride = last.size() == 1 ? 0 : 1;
  auto* out = static_cast<uint8_t*>(op.Out().data);
  return On::Launch(op, op.Out().size(), [=] OARLOCK_KERNEL(int64_t i) {
    const int64_t count = x.Get(i).whole + y.Get(i * stride).whole;
    out[i] = count >= least && count <= most ? 1 : 0;
  });
}

template <typename On>
void AddTypedKernels(OpRegistry& registry) {
  using Op = const OpContext&;
  for (const ComparisonRule& each : kComparisons) {
    registry.AddKernel(each.type, On::kKind, [=](Op op) { return Compare<On>(op, each.orders); });
  }
  AddKernels<On>(registry,
                 {{"cast", [](Op op) { return Convert<On>(op, op.In(0), &op.Out()); }},
                  {"cast_grad", [](Op op) { return Convert<On>(op, op.OutGrad(), op.InGrad(0)); }},
                  {"increment", Increment<On>},
                  {"logical_and", [](Op op) { return Logical<On>(op, 2, 2); }},
                  {"logical_or", [](Op op) { return Logical<On>(op, 1, 2); }},
                  {"logical_not", [](Op op) { return Logical<On>(op, 0, 0); }}});
}

}  // namespace oarlock::portable
