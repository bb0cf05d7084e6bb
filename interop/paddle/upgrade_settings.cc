// Paddle's attributes that change results, and that no op or rule here honours. Its others only
// tune its kernels or its training.
#include <algorithm>

#include <absl/strings/numbers.h>

#include "interop/paddle/upgrade_step.h"
#include "kernels/ops/shape_checks.h"

namespace oarlock::upgrade {
namespace {

using Values = std::vector<Attribute>;

// For each, the values at which it does nothing.
std::map<std::string_view, Values> HarmlessValues() {
  std::map<std::string_view, Values> table = {
      {"pad_value", {0.0F}},
      {"head_number", {1}},
      {"ignore_index", {-100}},
      {"slot_dim", {-1, 0}},
      {"out_dtype", {-1, static_cast<int32_t>(DataType::kFloat32)}},
      {"mkldnn_data_type", {std::string("float32")}},
      {"fuse_activation", {std::string()}}};
  const auto add = [&](const Values& values, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) table[name] = values;
  };
  add({0}, {"input_dim_idx", "output_dim_idx", "diag_num"});
  add({false, 0}, {"normalize", "paddingTrainable", "padding_weights", "enable_scale_and_shift",
                   "enable_int8", "use_quantizer", "fuse_relu", "fuse_brelu", "fuse_with_relu",
                   "fuse_residual_connection", "fuse_eltwise", "fuse_relu_before_depthwise_conv"});
  add({Ints()}, {"fused_reshape_X", "fused_reshape_Y", "fused_reshape_Out", "fused_transpose_X",
                 "fused_transpose_Y", "fused_transpose_Out", "fused_squeeze2_axes",
                 "fused_unsqueeze2_axes", "fused_reshape2_shape"});
  add({1.0F, std::vector{1.0F}},
      {"Scale_x", "Scale_y", "Scale_in", "Scale_in_eltwise", "Scale_weights", "Scale_out",
       "scale_x", "scale_y", "scale_out", "fused_output_scale"});
  add({std::string(), std::string("NCHW"), std::string("AnyLayout")},
      {"x_data_format", "y_data_format"});
  return table;
}

}  // namespace

Status CheckSettings(const OpRegistry& registry, const pb::OpDesc& op) {
  static const auto harmless = HarmlessValues();
  const auto def = registry.ops().find(op.type());
  for (const pb::OpDesc::Attr& attr : op.attrs()) {
    const auto values = harmless.find(attr.name());
    if (values == harmless.end()) continue;
    if (def != registry.ops().end() &&
        std::ranges::count(def->second.attrs, attr.name(), &AttrDef::name) > 0) {
      continue;
    }
    const std::optional<Attribute> value = FindAttr(op, attr.name());
    if (!value || std::ranges::count(values->second, *value) == 0) {
      return Mistake("`", attr.name(), "` is supported only at its default");
    }
  }
  return OkStatus();
}

namespace {

// A rule honours these, and leaves none behind.
Status CheckSettingsOfRules(const pb::OpDesc& op) {
  const Attribute padding = FindAttr(op, "padding_idx").value_or(-1);
  if (padding != Attribute(-1) && padding != Attribute(int64_t{-1})) {
    return Mistake("`padding_idx` needs the pass upgrade_ops, and a program of one block");
  }
  const auto text = AttrOr<std::string>(op, "str_value", "");
  if (double value = 0; !text.empty() && !(absl::SimpleAtod(text, &value) &&
                                           static_cast<float>(value) == AttrOr(op, "value", 0.0F) &&
                                           (AttrOr(op, "dtype", kFloat32Number) == kFloat32Number ||
                                            static_cast<float>(value) == value))) {
    return Mistake("`str_value` must equal `value`, not be ", Quote(text));
  }
  if (AttrOr(op, "trainable_statistics", false) && !AttrOr(op, "use_global_stats", false)) {
    return Mistake("`trainable_statistics` is not supported");
  }
  return OkStatus();
}

}  // namespace
}  // namespace oarlock::upgrade

namespace oarlock {

Status CheckNoSettingIsIgnored(const Analysis& analysis) {
  for (const pb::BlockDesc& block : analysis.program.blocks()) {
    for (const pb::OpDesc& op : block.ops()) {
      OARLOCK_TRY(Annotate(upgrade::CheckSettings(analysis.registry, op), Escape(op.type())));
      OARLOCK_TRY(Annotate(upgrade::CheckSettingsOfRules(op), Escape(op.type())));
    }
  }
  return OkStatus();
}

}  // namespace oarlock
