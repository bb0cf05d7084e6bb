// Rules for convolution and pooling, whose padding must come out the same at both ends.
#include <algorithm>

#include "interop/paddle/upgrade_step.h"

namespace oarlock::upgrade {
namespace {

// The height and width of the images in `slot`.
StatusOr<Shape> ImageSizes(const Step& step, std::string_view slot) {
  OARLOCK_ASSIGN(const std::string format, step.Attr("data_format", std::string("NCHW")));
  if (format != "NCHW" && format != "AnyLayout") {
    return Mistake("`data_format` must be NCHW, not ", Quote(format));
  }
  OARLOCK_ASSIGN(const Operand x, step.In(slot));
  const Shape& shape = x.like.shape;
  if (x.rank() != 4) return Mistake(slot, " must have 4 axes, not shape ", ToString(shape));
  return Shape{shape[2], shape[3]};
}

StatusOr<Shape> PositivePair(const Step& step, std::string_view attr) {
  OARLOCK_ASSIGN(const Ints pair, step.Attr(attr, Ints{1, 1}));
  if (pair.size() == 2 && std::ranges::min(pair) >= 1) return Shape{pair[0], pair[1]};
  return Mistake("`", attr, "` must be two numbers of 1 or more");
}

StatusOr<Ints> SamePaddings(const Step& step, const Shape& image, const Shape& window) {
  OARLOCK_ASSIGN(const Shape strides, PositivePair(step, "strides"));
  Ints paddings;
  for (const int axis : {0, 1}) {
    if (image[axis] == kUnknown && strides[axis] > 1) {
      return Mistake("`padding_algorithm` SAME with a stride needs images of a known size");
    }
    const int64_t last_start = (image[axis] - 1) / strides[axis] * strides[axis];
    const int64_t both = std::max<int64_t>(last_start + window[axis] - image[axis], 0);
    if (both % 2 != 0 || !std::in_range<int32_t>(both)) {
      return Mistake("`padding_algorithm` SAME must pad both ends alike, but they share ", both);
    }
    paddings.push_back(static_cast<int32_t>(both / 2));
  }
  return paddings;
}

// Leaves the op with two explicit paddings, and returns them.
StatusOr<Ints> SettlePaddings(Step& step, const Shape& image, const Shape& window) {
  OARLOCK_ASSIGN(const std::string how, step.Attr("padding_algorithm", std::string("EXPLICIT")));
  OARLOCK_ASSIGN(Ints paddings, step.Attr("paddings", Ints{0, 0}));
  if (how == "VALID") {
    paddings = {0, 0};
  } else if (how == "SAME") {
    OARLOCK_ASSIGN(paddings, SamePaddings(step, image, window));
    // As Paddle does.
    SetAttr(step.op(), "dilations", Ints{1, 1});
  } else if (how != "EXPLICIT") {
    return Mistake("`padding_algorithm` must be EXPLICIT, VALID or SAME, not ", Quote(how));
  } else if (paddings.size() == 4 && paddings[0] == paddings[1] && paddings[2] == paddings[3]) {
    paddings = Ints{paddings[0], paddings[2]};
  }
  if (paddings.size() != 2) return Mistake("`paddings` must pad both ends of each axis alike");
  SetAttr(step.op(), "paddings", paddings);
  SetAttr(step.op(), "padding_algorithm", std::string("EXPLICIT"));
  return paddings;
}

Status Conv(Step& step) {
  OARLOCK_ASSIGN(const Shape image, ImageSizes(step, "Input"));
  OARLOCK_ASSIGN(const Shape window, ImageSizes(step, "Filter"));
  step.op().set_type("conv2d");
  return SettlePaddings(step, image, window).status();
}

// `ksize` is the size of the result.
Status AdaptivePool(Step& step, const std::string& type, const Shape& image, const Shape& result) {
  if (result == Shape{1, 1}) {
    step.Become("pool2d", {{"pooling_type", type}, {"global_pooling", true}});
    return OkStatus();
  }
  Ints window;
  for (const int axis : {0, 1}) {
    const int64_t size = image[axis] / result[axis];
    if (image[axis] == kUnknown || image[axis] % result[axis] != 0 ||
        !std::in_range<int32_t>(size)) {
      return Mistake("with `adaptive`, `ksize` must divide the images' ", ToString(image));
    }
    window.push_back(static_cast<int32_t>(size));
  }
  step.Become("pool2d", {{"pooling_type", type}, {"ksize", window}, {"strides", window}});
  return OkStatus();
}

Status SlidingPool(Step& step, const Shape& image, const Shape& window) {
  OARLOCK_ASSIGN(const Ints paddings, SettlePaddings(step, image, window));
  OARLOCK_ASSIGN(const Shape strides, PositivePair(step, "strides"));
  OARLOCK_ASSIGN(const bool rounds_up, step.Attr("ceil_mode", false));
  for (const int axis : {0, 1}) {
    const int64_t room = image[axis] + int64_t{2} * paddings[axis] - window[axis];
    if (rounds_up && (image[axis] == kUnknown ? strides[axis] > 1 : room % strides[axis] != 0)) {
      return Mistake("`ceil_mode` is supported only where it adds no window");
    }
  }
  SetAttr(step.op(), "ceil_mode", false);
  return OkStatus();
}

Status Pool(Step& step) {
  OARLOCK_ASSIGN(const Shape image, ImageSizes(step, "X"));
  OARLOCK_ASSIGN(const std::string type, step.Attr("pooling_type", std::string("max")));
  OARLOCK_ASSIGN(const bool global, step.Attr("global_pooling", false));
  OARLOCK_ASSIGN(const bool adaptive, step.Attr("adaptive", false));
  if (global) {
    // Its other settings mean nothing, and need not be valid.
    step.Become("pool2d", {{"pooling_type", type}, {"global_pooling", true}});
    return OkStatus();
  }
  OARLOCK_ASSIGN(const Shape size, PositivePair(step, "ksize"));
  step.op().set_type("pool2d");
  return adaptive ? AdaptivePool(step, type, image, size) : SlidingPool(step, image, size);
}

}  // namespace

Rules WindowRules() {
  return {{"conv2d", Conv},
          {"depthwise_conv2d", Conv},
          {"pool2d", Pool},
          {"max_pool2d_with_index", Pool}};
}

}  // namespace oarlock::upgrade
