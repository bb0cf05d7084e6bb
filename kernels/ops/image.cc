#include "kernels/ops/image.h"

#include <algorithm>

#include "framework/limits.h"
#include "framework/rows.h"
#include "kernels/ops/shape_checks.h"

namespace oarlock {
namespace {

using Ints = std::vector<int32_t>;

Status RequirePair(const OpContext& op, int attr, int least) {
  const auto& pair = op.Attr<Ints>(attr);
  if (pair.size() == 2 && std::ranges::min(pair) >= least) return OkStatus();
  return Mistake("`", op.def->attrs[attr].name, "` must be two numbers of ", least, " or more");
}

Status RequireImages(const OpContext& op) {
  const Tensor& x = op.In(0);
  OARLOCK_TRY(RequireRank(x, 4, op.def->inputs[0].name));
  if (x.shape[1] < 1 || x.shape[2] == 0 || x.shape[3] == 0) {
    return Mistake("images ", ToString(x.shape), " must have known channels, and pixels");
  }
  OARLOCK_TRY(RequireChannelsFirst(op.Attr<std::string>(WindowOp::kDataFormat)));
  if (op.Attr<std::string>(WindowOp::kPaddingAlgorithm) != "EXPLICIT") {
    return Mistake("padding_algorithm must be EXPLICIT");
  }
  OARLOCK_TRY(RequirePair(op, WindowOp::kStrides, 1));
  return RequirePair(op, WindowOp::kPaddings, 0);
}

Slide SlideOf(const OpContext& op, int axis, int64_t window, int64_t dilation) {
  return {op.In(0).shape[2 + axis], window, op.Attr<Ints>(WindowOp::kStrides)[axis],
          op.Attr<Ints>(WindowOp::kPaddings)[axis], dilation};
}

Status ShapeOutput(const OpContext& op, const Window& window, int64_t channels) {
  Shape shape = {op.In(0).shape[0], channels};
  for (const Slide& slide : {window.down, window.across}) {
    // The first test keeps the second from overflowing.
    if (slide.window > kMostElements / slide.dilation ||
        (slide.size != kUnknown && slide.reach() > slide.size + 2 * slide.padding)) {
      return Mistake("a window of ", slide.window, " with dilation ", slide.dilation,
                     " does not fit in images ", ToString(op.In(0).shape));
    }
    shape.push_back(slide.size == kUnknown ? kUnknown : slide.outputs());
  }
  op.Out().SetFloats(shape);
  return OkStatus();
}

Status InferConv(const OpContext& op) {
  const Tensor& input = op.In(Conv2dOp::kInput);
  const Tensor& filter = op.In(Conv2dOp::kFilter);
  OARLOCK_TRY(RequireImages(op));
  OARLOCK_TRY(RequireRank(filter, 4, "Filter"));
  OARLOCK_TRY(RequirePair(op, Conv2dOp::kDilations, 1));
  const int64_t groups = op.Attr<int32_t>(Conv2dOp::kGroups);
  if (groups < 1 || filter.size() < 1 || filter.shape[0] % groups != 0 ||
      input.shape[1] % groups != 0 || filter.shape[1] != input.shape[1] / groups) {
    return Mismatch(input, filter, "each of `groups` needs an equal share of filters and channels");
  }
  OARLOCK_TRY(ShapeOutput(op, Conv2dOp::WindowOf(op), filter.shape[0]));
  // The kernels lay out each window's pixels.
  const Shape& out = op.Out().shape;
  return CheckShape({Product(filter.shape, 1), out[2], out[3]}, /*may_be_unknown=*/true);
}

bool PoolsWholeImages(const OpContext& op) {
  return op.Attr<bool>(Pool2dOp::kGlobal) || op.Attr<bool>(Pool2dOp::kAdaptive);
}

Status InferPool(const OpContext& op) {
  OARLOCK_TRY(RequireImages(op));
  OARLOCK_TRY(RequirePair(op, Pool2dOp::kSize, 1));
  const auto& type = op.Attr<std::string>(Pool2dOp::kType);
  if (type != "max" && type != "avg") {
    return Mistake("pooling_type must be max or avg, not ", Quote(type));
  }
  if (op.Attr<bool>(Pool2dOp::kCeilMode)) return Mistake("ceil_mode is not supported");
  if (op.Attr<bool>(Pool2dOp::kAdaptive) && op.Attr<Ints>(Pool2dOp::kSize) != Ints{1, 1}) {
    return Mistake("adaptive pooling needs a `ksize` of [1, 1]");
  }
  if (PoolsWholeImages(op)) {
    op.Out().SetFloats({op.In(0).shape[0], op.In(0).shape[1], 1, 1});
    return OkStatus();
  }
  const Window window = Pool2dOp::WindowOf(op);
  if (window.down.padding >= window.down.window || window.across.padding >= window.across.window) {
    return Mistake("`paddings` must be less than `ksize`");
  }
  return ShapeOutput(op, window, op.In(0).shape[1]);
}

std::vector<AttrDef> WithWindowAttrs(const std::vector<AttrDef>& own) {
  std::vector<AttrDef> attrs = {{"strides", Ints{1, 1}},
                                {"paddings", Ints{0, 0}},
                                {"padding_algorithm", std::string("EXPLICIT")},
                                {"data_format", std::string("NCHW")}};
  attrs.insert(attrs.end(), own.begin(), own.end());
  return attrs;
}

}  // namespace

Window Conv2dOp::WindowOf(const OpContext& op) {
  const Shape& filter = op.In(kFilter).shape;
  const auto& dilations = op.Attr<Ints>(kDilations);
  return {SlideOf(op, 0, filter[2], dilations[0]), SlideOf(op, 1, filter[3], dilations[1])};
}

Window Pool2dOp::WindowOf(const OpContext& op) {
  const Shape& x = op.In(0).shape;
  if (PoolsWholeImages(op)) return {{x[2], x[2], 1, 0, 1}, {x[3], x[3], 1, 0, 1}};
  const auto& size = op.Attr<Ints>(kSize);
  return {SlideOf(op, 0, size[0], 1), SlideOf(op, 1, size[1], 1)};
}

void AddImageOps(OpRegistry& registry) {
  registry.Add(
      {.type = "conv2d",
       .doc = "Correlates Input with each of Filter, [filters, channels / groups, H, W].",
       .inputs = {{"Input"}, {"Filter"}},
       .outputs = {{"Output"}},
       .attrs = WithWindowAttrs({{"dilations", Ints{1, 1}}, {"groups", 1}}),
       .infer = InferConv,
       .gradient = {.of = {"Input", "Filter"}, .reads = {"Input", "Filter"}},
       .couples_rows = [](const OpContext& op) { return HasRows(op.In(Conv2dOp::kFilter)); }});
  registry.Add({.type = "pool2d",
                .doc = "The max or avg of each window of X. An `exclusive` avg counts no padding.",
                .inputs = {{"X"}},
                .outputs = {{"Out"}},
                .attrs = WithWindowAttrs({{"pooling_type", std::string("max")},
                                          {"ksize", Ints{1, 1}},
                                          {"global_pooling", false},
                                          {"exclusive", true},
                                          {"adaptive", false},
                                          {"ceil_mode", false}}),
                .infer = InferPool,
                .gradient = {.of = {"X"}, .reads = {"X", "Out"}}});
}

}  // namespace oarlock
