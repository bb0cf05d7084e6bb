// Rules for ops that only reshape, reorder or cut their input.
#include <algorithm>
#include <numeric>

#include "interop/paddle/upgrade_step.h"

namespace oarlock::upgrade {
namespace {

// A negative axis counts from the end.
StatusOr<int64_t> AxisAmong(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) return Mistake("there is no axis ", axis, " among ", rank);
  return axis < 0 ? axis + rank : axis;
}

// Makes the op a reshape2 into `shape`, whose first `kept` axes are X's own.
Status BecomeReshape(Step& step, const Shape& shape, int64_t kept) {
  Ints sizes(shape.size());
  for (size_t axis = kept; axis < shape.size(); ++axis) {
    const bool can_be_stated = shape[axis] > 0 && std::in_range<int32_t>(shape[axis]);
    sizes[axis] = can_be_stated ? static_cast<int32_t>(shape[axis]) : -1;
  }
  if (std::ranges::count(sizes, -1) > 1) {
    return Mistake("too many sizes of its result ", ToString(shape), " are unknown");
  }
  step.Become("reshape2", {{"shape", sizes}});
  return OkStatus();
}

// Paddle keeps the LoD whenever the rows stay as they are, and reshape2 only for a first size of 0.
Status Reshape(Step& step) {
  OARLOCK_ASSIGN(const Operand x, step.In("X"));
  OARLOCK_ASSIGN(Ints sizes, step.Attr("shape", Ints()));
  step.op().set_type("reshape2");
  const Names out = Arguments(step.op(), "Out");
  if (out.size() != 1 || !step.shared().with_lod.contains(out[0])) return OkStatus();
  if (x.like.lod.empty() || sizes.empty() || sizes[0] != -1) return OkStatus();
  const Shape row(sizes.begin() + 1, sizes.end());
  if (CheckShape(row, /*may_be_unknown=*/false).ok() && Product(row) == Product(x.like.shape, 1)) {
    sizes[0] = 0;
    SetAttr(step.op(), "shape", sizes);
  }
  return OkStatus();
}

Status Flatten(Step& step) {
  OARLOCK_ASSIGN(const Operand x, step.In("X"));
  OARLOCK_ASSIGN(const int32_t axis, step.Attr("axis", 1));
  if (axis < 0 || axis > x.rank()) return Mistake("`axis` must be from 0 to ", x.rank());
  return BecomeReshape(step, {Product(x.like.shape, 0, axis), Product(x.like.shape, axis)},
                       axis == 1 ? 1 : 0);
}

Status FlattenRange(Step& step) {
  OARLOCK_ASSIGN(const Operand x, step.In("X"));
  OARLOCK_ASSIGN(const int32_t start, step.Attr("start_axis", 1));
  OARLOCK_ASSIGN(const int32_t stop, step.Attr("stop_axis", 1));
  OARLOCK_ASSIGN(const int64_t first, AxisAmong(start, x.rank()));
  OARLOCK_ASSIGN(const int64_t last, AxisAmong(stop, x.rank()));
  if (first > last) return Mistake("`start_axis` must not come after `stop_axis`");
  Shape shape = x.like.shape;
  shape[first] = Product(shape, first, last + 1);
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return BecomeReshape(step, shape, first == last ? x.rank() : first);
}

Status Squeeze(Step& step) {
  OARLOCK_ASSIGN(const Operand x, step.In("X"));
  OARLOCK_ASSIGN(const Ints axes, step.Attr("axes", Ints()));
  std::vector<bool> listed(x.rank(), axes.empty());
  for (const int32_t given : axes) {
    OARLOCK_ASSIGN(const int64_t axis, AxisAmong(given, x.rank()));
    listed[axis] = true;
  }
  // Paddle passes over a listed axis whose size is not 1.
  Ints ones;
  for (int32_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.like.shape[axis];
    if (listed[axis] && (size == 1 || (size == kUnknown && !axes.empty()))) ones.push_back(axis);
    if (size == kUnknown && axes.empty()) {
      return Mistake("`axes` must say which axes of ", ToString(x.like.shape), " go");
    }
  }
  step.Become(ones.empty() ? "assign" : "squeeze2", ones.empty() ? Attrs() : Attrs{{"axes", ones}});
  return OkStatus();
}

Status Unsqueeze(Step& step) {
  step.op().set_type("unsqueeze2");
  return OkStatus();
}

Status Transpose(Step& step) {
  OARLOCK_ASSIGN(Ints order, step.Attr("axis", Ints()));
  for (int32_t& axis : order) {
    OARLOCK_ASSIGN(axis, AxisAmong(axis, std::ssize(order)));
  }
  step.Become("transpose2", {{"axis", order}});
  return OkStatus();
}

// Paddle also cuts into `num` equal pieces, and lets a section of -1 take the rest.
Status Split(Step& step) {
  OARLOCK_ASSIGN(const Operand x, step.In("X"));
  OARLOCK_ASSIGN(const int32_t given, step.Attr("axis", 0));
  OARLOCK_ASSIGN(const int32_t count, step.Attr("num", 0));
  OARLOCK_ASSIGN(Ints sections, step.Attr("sections", Ints()));
  const auto rest = std::ranges::find(sections, -1);
  if (count <= 0 && rest == sections.end()) return OkStatus();
  OARLOCK_ASSIGN(const int64_t axis, AxisAmong(given, x.rank()));
  const int64_t size = x.like.shape[axis];
  if (size == kUnknown) return Mistake("the size of the axis that it cuts must be known");
  // The op's shape rule checks that they add up.
  if (count > 0) {
    sections.assign(Arguments(step.op(), "Out").size(), static_cast<int32_t>(size / count));
  } else {
    *rest =
        static_cast<int32_t>(size - std::accumulate(sections.begin(), sections.end(), int64_t{1}));
  }
  SetAttr(step.op(), "sections", sections);
  return OkStatus();
}

}  // namespace

Rules LayoutRules() {
  return {{"reshape", Reshape},
          {"reshape2", Reshape},
          {"flatten", Flatten},
          {"flatten2", Flatten},
          {"flatten_contiguous_range", FlattenRange},
          {"squeeze", Squeeze},
          {"squeeze2", Squeeze},
          {"unsqueeze", Unsqueeze},
          {"unsqueeze2", Unsqueeze},
          {"transpose", Transpose},
          {"transpose2", Transpose},
          {"split", Split}};
}

}  // namespace oarlock::upgrade
