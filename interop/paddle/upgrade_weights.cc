// Rules for the layers that have weights: products, lookups and normalizations.
#include <algorithm>

#include "interop/paddle/upgrade_step.h"

namespace oarlock::upgrade {
namespace {

// Only matmul_v2 is fused with a bias.
Status Mul(Step& step) {
  OARLOCK_ASSIGN(const Operand x, step.In("X"));
  OARLOCK_ASSIGN(const Operand y, step.In("Y"));
  OARLOCK_ASSIGN(const int32_t x_axes, step.Attr("x_num_col_dims", 1));
  OARLOCK_ASSIGN(const int32_t y_axes, step.Attr("y_num_col_dims", 1));
  if (x.rank() == 2 && y.rank() == 2 && x_axes == 1 && y_axes == 1) step.Become("matmul_v2");
  return OkStatus();
}

Status MatmulV2(Step& step) {
  OARLOCK_ASSIGN(const Operand x, step.In("X"));
  OARLOCK_ASSIGN(const Operand y, step.In("Y"));
  OARLOCK_ASSIGN(const bool trans_x, step.Attr("trans_x", false));
  OARLOCK_ASSIGN(const bool trans_y, step.Attr("trans_y", false));
  if (x.rank() <= 2 || y.rank() != 2 || trans_x) return OkStatus();
  if (trans_y) {
    OARLOCK_ASSIGN(const std::string turned,
                   step.Compute("transpose2", {{"X", {y.name}}}, {{"axis", Ints{1, 0}}}));
    SetInput(step.op(), "Y", {turned});
  }
  step.Become("mul", {{"x_num_col_dims", static_cast<int32_t>(x.rank() - 1)}});
  return OkStatus();
}

Status Matmul(Step& step) {
  OARLOCK_ASSIGN(const bool trans_x, step.Attr("transpose_X", false));
  OARLOCK_ASSIGN(const bool trans_y, step.Attr("transpose_Y", false));
  OARLOCK_ASSIGN(const float alpha, step.Attr("alpha", 1.0F));
  step.Become("matmul_v2", {{"trans_x", trans_x}, {"trans_y", trans_y}});
  OARLOCK_TRY(MatmulV2(step));
  return alpha == 1 ? OkStatus() : step.Then("scale", {}, {{"scale", alpha}});
}

Status AddBias(Step& step, const Operand& bias) {
  std::string row = bias.name;
  if (bias.rank() != 1) {
    OARLOCK_ASSIGN(row, step.Compute("reshape2", {{"X", {bias.name}}}, {{"shape", Ints{-1}}}));
  }
  return step.Then("elementwise_add", {{"Y", {row}}});
}

Status Fc(Step& step) {
  OARLOCK_ASSIGN(const Operand input, step.Take("Input"));
  OARLOCK_ASSIGN(const Operand weight, step.Take("W"));
  OARLOCK_ASSIGN(const int32_t axes, step.Attr("in_num_col_dims", 1));
  OARLOCK_ASSIGN(const std::string activation, step.Attr("activation_type", std::string()));
  if (!activation.empty() && activation != "relu") {
    return Mistake("`activation_type` must be empty or relu, not ", Quote(activation));
  }
  step.Become("mul", {{"x_num_col_dims", axes}});
  SetInput(step.op(), "X", {input.name});
  SetInput(step.op(), "Y", {weight.name});
  OARLOCK_TRY(Mul(step));
  if (!Arguments(step.op(), "Bias").empty()) {
    OARLOCK_ASSIGN(const Operand bias, step.Take("Bias"));
    OARLOCK_TRY(AddBias(step, bias));
  }
  return activation.empty() ? OkStatus() : step.Then("relu");
}

// The name of a weight like `name`, whose row `row` is zero.
StatusOr<std::string> WithZeroRow(Shared& shared, const std::string& name, int64_t row) {
  const auto known = shared.padded.find({name, row});
  if (known != shared.padded.end()) return known->second;
  const auto weight = shared.analysis.weights.find(name);
  if (weight == shared.analysis.weights.end() || weight->second->shape.size() != 2 || row < 0 ||
      row >= weight->second->shape[0]) {
    return Mistake("`padding_idx` must be -1 or a row of a stored matrix, not ", row);
  }
  const HostTensor& table = *weight->second;
  const size_t row_bytes = table.bytes.size() / table.shape[0];
  const auto values = std::span(table.bytes).subspan(row * row_bytes, row_bytes);
  if (std::ranges::all_of(values, [](std::byte part) { return part == std::byte{0}; })) return name;
  HostTensor copy = table;
  std::fill_n(copy.bytes.data() + row * row_bytes, row_bytes, std::byte{0});
  return shared.padded[{name, row}] = shared.analysis.AddWeight(name + ".padded", std::move(copy));
}

Status LookupV2(Step& step) {
  OARLOCK_ASSIGN(const Operand table, step.In("W"));
  OARLOCK_ASSIGN(const Operand ids, step.In("Ids"));
  OARLOCK_ASSIGN(const int64_t padding, step.Attr("padding_idx", int64_t{-1}));
  if (ids.like.type == DataType::kInt32) {
    OARLOCK_ASSIGN(const std::string wide,
                   step.Compute("cast", {{"X", {ids.name}}},
                                {{"out_dtype", static_cast<int32_t>(DataType::kInt64)}}));
    SetInput(step.op(), "Ids", {wide});
  }
  if (padding != -1) {
    OARLOCK_ASSIGN(const std::string padded, WithZeroRow(step.shared(), table.name, padding));
    SetInput(step.op(), "W", {padded});
  }
  // A stored matrix is on no pserver, and only a sparse lookup is fused with its pooling.
  if (step.shared().analysis.weights.contains(table.name)) {
    step.Become("lookup_table_v2", {{"is_sparse", true}});
  }
  return OkStatus();
}

// Its Ids have a last axis of size 1, which its result lacks.
Status Lookup(Step& step) {
  OARLOCK_ASSIGN(const Operand ids, step.In("Ids"));
  if (ids.rank() < 2 || !Agree(ids.like.shape.back(), 1)) {
    return Mistake("Ids must have a last axis of size 1, not shape ", ToString(ids.like.shape));
  }
  OARLOCK_ASSIGN(const std::string flat, step.Compute("reshape2", {{"X", {ids.name}}},
                                                      {{"shape", Ints(ids.rank() - 1, 0)}}));
  SetInput(step.op(), "Ids", {flat});
  step.op().set_type("lookup_table_v2");
  return LookupV2(step);
}

Status BatchNorm(Step& step) {
  OARLOCK_ASSIGN(const bool from_batch, step.Attr("trainable_statistics", false));
  OARLOCK_ASSIGN(const bool stored, step.Attr("use_global_stats", false));
  if (from_batch && !stored) return Mistake("`trainable_statistics` is not supported");
  return OkStatus();
}

// (X - BatchSum / BatchSize) * sqrt(BatchSize / BatchSquareSum)
Status DataNorm(Step& step) {
  OARLOCK_ASSIGN(const Operand x, step.In("X"));
  OARLOCK_ASSIGN(const Operand size, step.Take("BatchSize"));
  OARLOCK_ASSIGN(const Operand sum, step.Take("BatchSum"));
  OARLOCK_ASSIGN(const Operand squares, step.Take("BatchSquareSum"));
  if (x.rank() != 2) return Mistake("X must be a matrix, not of shape ", ToString(x.like.shape));
  SetOutput(step.op(), "Out", Arguments(step.op(), "Y"));
  SetOutput(step.op(), "Y", {});
  OARLOCK_ASSIGN(const std::string means,
                 step.Compute("elementwise_div", {{"X", {sum.name}}, {"Y", {size.name}}}));
  OARLOCK_ASSIGN(const std::string ratios,
                 step.Compute("elementwise_div", {{"X", {size.name}}, {"Y", {squares.name}}}));
  OARLOCK_ASSIGN(const std::string scales, step.Compute("sqrt", {{"X", {ratios}}}));
  step.Become("elementwise_sub");
  SetInput(step.op(), "Y", {means});
  return step.Then("elementwise_mul", {{"Y", {scales}}});
}

}  // namespace

Rules WeightRules() {
  return {{"mul", Mul},
          {"matmul", Matmul},
          {"matmul_v2", MatmulV2},
          {"fc", Fc},
          {"lookup_table", Lookup},
          {"lookup_table_v2", LookupV2},
          {"batch_norm", BatchNorm},
          {"data_norm", DataNorm}};
}

}  // namespace oarlock::upgrade
