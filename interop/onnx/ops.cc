#include "interop/onnx/ops.h"

#include <limits>

namespace oarlock {
namespace {

using Call = const OnnxCall&;

std::vector<int64_t> IntsOf(Call c, std::string_view attr, const std::vector<int32_t>& unset = {}) {
  const auto values = AttrOr(c.op, attr, unset);
  return {values.begin(), values.end()};
}

std::string PoolType(Call c) { return AttrOr<std::string>(c.op, "pooltype", "AVERAGE"); }

std::string CastLikeOut(Call c, const std::string& value) {
  return c.graph.Op("Cast", {value}, {{"to", OnnxType(c.Like("Out").type)}});
}

// For an op that ONNX has under another name.
OnnxRule Same(const char* type) {
  return [type](Call c) -> Names {
    Names inputs = c.Ins("X");
    for (std::string& y : c.Ins("Y")) inputs.push_back(std::move(y));
    return {c.graph.Op(type, inputs)};
  };
}

// ONNX lines shapes up at their last axes.
OnnxRule Elementwise(const char* type) {
  return [type](Call c) -> Names {
    const int32_t axis = AttrOr(c.op, "axis", -1);
    const int64_t after = axis == -1 ? 0 : c.Rank("X") - axis - c.Rank("Y");
    return {c.graph.Op(type, {c.In(), c.graph.Unsqueeze(c.In("Y"), c.Rank("Y"), after)})};
  };
}

Names NotEqual(Call c) { return {c.graph.Op("Not", Same("Equal")(c))}; }

Names Assign(Call c) { return {c.In()}; }

Names Cast(Call c) { return {CastLikeOut(c, c.In())}; }

Names Square(Call c) { return {c.graph.Op("Mul", {c.In(), c.In()})}; }

Names Softmax(Call c) {
  return {c.graph.Op("Softmax", {c.In()}, {{"axis", AttrOr(c.op, "axis", -1)}})};
}

Names Clip(Call c) {
  constexpr float kMost = std::numeric_limits<float>::max();
  return {c.graph.Op("Clip", {c.In(), c.graph.Float(AttrOr(c.op, "min", -kMost)),
                              c.graph.Float(AttrOr(c.op, "max", kMost))})};
}

Names Scale(Call c) {
  const float scale = AttrOr(c.op, "scale", 1.0F);
  const float bias = AttrOr(c.op, "bias", 0.0F);
  const auto times = [&](const std::string& x) {
    return scale == 1 ? x : c.graph.Op("Mul", {x, c.graph.Float(scale)});
  };
  const auto plus = [&](const std::string& x) {
    return bias == 0 ? x : c.graph.Op("Add", {x, c.graph.Float(bias)});
  };
  return {AttrOr(c.op, "bias_after_scale", true) ? plus(times(c.In())) : times(plus(c.In()))};
}

Names ReduceSum(Call c) {
  const std::vector<int64_t> axes = IntsOf(c, "dim", {0});
  const bool keep = AttrOr(c.op, "keep_dim", false);
  const bool all =
      axes.empty() || std::ssize(axes) == c.Rank("X") || AttrOr(c.op, "reduce_all", false);
  if (all) {
    const std::string total = c.graph.Op("ReduceSum", {c.In()}, {{"keepdims", keep}});
    return {keep ? total : c.graph.Unsqueeze(total, 0)};
  }
  return {c.graph.Op("ReduceSum", {c.In(), c.graph.Ints(axes)}, {{"keepdims", keep}})};
}

Names Concat(Call c) { return {c.graph.Concat(c.Ins("X"), AttrOr(c.op, "axis", 0))}; }

Names Split(Call c) {
  const std::vector<int64_t> sizes = IntsOf(c, "sections");
  return c.graph.Split(c.In(), c.graph.Ints(sizes), sizes.size(), AttrOr(c.op, "axis", 0));
}

Names Reshape(Call c) {
  std::vector<int64_t> sizes = IntsOf(c, "shape");
  // With no rows, ONNX cannot work out the size that is left open.
  const Shape declared = c.Like("Out").shape;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == -1) sizes[axis] = declared[axis];
  }
  return {c.graph.Op("Reshape", {c.In(), c.graph.Ints(sizes)})};
}

Names SelectColumns(Call c) {
  return {c.graph.Op("Gather", {c.In(), c.graph.Ints(IntsOf(c, "columns"))}, {{"axis", 1}})};
}

Names Fill(Call c, const std::string& shape) {
  const std::string value = CastLikeOut(c, c.graph.Float(AttrOr(c.op, "value", 0.0F)));
  return {c.graph.Op("Expand", {value, shape})};
}

Names FillLike(Call c) { return Fill(c, c.graph.Op("Shape", {c.In()})); }

Names FillConstant(Call c) {
  return Fill(c, c.graph.Ints(AttrOr(c.op, "shape", std::vector<int64_t>())));
}

Names AssignValue(Call c) {
  const Tensor out = c.Like("Out");
  const bool floating = IsFloating(out.type);
  std::string bytes = floating ? RawBytes(AttrOr(c.op, "fp32_values", std::vector<float>()))
                               : RawBytes(AttrOr(c.op, "int64_values", std::vector<int64_t>()));
  const DataType type = floating ? DataType::kFloat32 : DataType::kInt64;
  return {CastLikeOut(c, c.graph.Constant(type, out.shape, std::move(bytes)))};
}

Names Matmul(Call c) {
  return {c.graph.Op(
      "Gemm", {c.In(), c.In("Y")},
      {{"transA", AttrOr(c.op, "trans_x", false)}, {"transB", AttrOr(c.op, "trans_y", false)}})};
}

Names FusedDense(Call c) {
  const Names inputs = c.Ins("X");
  const Names weights = c.Ins("W");
  std::string sum = c.In("Bias");
  for (const std::string& base : c.Ins("Base")) sum = c.graph.Op("Add", {base, sum});
  for (size_t i = 0; i < inputs.size(); ++i) sum = c.graph.Op("Gemm", {inputs[i], weights[i], sum});
  return {AttrOr(c.op, "relu", false) ? c.graph.Op("Relu", {sum}) : sum};
}

// X as [rows, fields, the length of a vector].
std::string ByField(Call c) {
  const int64_t fields = AttrOr(c.op, "fields", 1);
  const int64_t columns = c.Like("X").shape[1];
  const std::string shape = c.graph.Ints({0, fields, columns == kUnknown ? -1 : columns / fields});
  return c.graph.Op("Reshape", {c.In(), shape});
}

// Half of the square of the sum less the sum of the squares.
Names FmPairwise(Call c) {
  const std::string axis = c.graph.Ints({1});
  // ONNX Runtime's ReduceSumSquare is slower than these two.
  const auto sum_of_squares = [&](const std::string& x) {
    return c.graph.Op("ReduceSum", {c.graph.Op("Mul", {x, x}), axis});
  };
  const std::string total = c.graph.Op("ReduceSum", {ByField(c), axis}, {{"keepdims", 0}});
  const std::string twice = c.graph.Op("Sub", {sum_of_squares(total), sum_of_squares(c.In())});
  return {c.graph.Op("Mul", {twice, c.graph.Float(0.5F)})};
}

// What lies below the diagonal of the fields' matrix times its transpose.
Names PairwiseDots(Call c) {
  const int64_t fields = AttrOr(c.op, "fields", 1);
  const std::string vectors = ByField(c);
  onnx::NodeProto& turned = c.graph.Node("Transpose", {vectors});
  onnx::AttributeProto& order = AddAttribute(turned, "perm", onnx::AttributeProto::INTS);
  for (const int axis : {0, 2, 1}) order.add_ints(axis);
  const std::string all =
      c.graph.Op("Flatten", {c.graph.Op("MatMul", {vectors, turned.output(0)})});
  std::vector<int64_t> cells;
  for (int64_t later = 1; later < fields; ++later) {
    for (int64_t earlier = 0; earlier < later; ++earlier) cells.push_back(later * fields + earlier);
  }
  return {c.graph.Op("Gather", {all, c.graph.Ints(cells)}, {{"axis", 1}})};
}

// As in a test, like batch norm: an ONNX model only predicts.
Names Dropout(Call c) {
  if (AttrOr<std::string>(c.op, "dropout_implementation", "") == "upscale_in_train")
    return {c.In()};
  return {c.graph.Op("Mul", {c.In(), c.graph.Float(1 - AttrOr(c.op, "dropout_prob", 0.5F))})};
}

Names BatchNorm(Call c) {
  const auto by_channel = [&](const char* type, const std::string& x, const std::string& numbers) {
    return c.graph.Op(type, {x, c.graph.Unsqueeze(numbers, 1, c.Rank("X") - 2)});
  };
  const std::string variance =
      c.graph.Op("Add", {c.In("Variance"), c.graph.Float(AttrOr(c.op, "epsilon", 1e-5F))});
  const std::string factor = c.graph.Op("Div", {c.In("Scale"), c.graph.Op("Sqrt", {variance})});
  const std::string scaled = by_channel("Mul", by_channel("Sub", c.In(), c.In("Mean")), factor);
  return {by_channel("Add", scaled, c.In("Bias"))};
}

Names Lookup(Call c) {
  const std::string table = Arguments(c.op, "W")[0];
  if (c.sparse.IsTable(table)) return {c.sparse.Lookup(table, c.Columns("Ids")[0])};
  // Gather would count a negative id from the end. It must fail, as one that is too large does.
  const std::string is_negative = c.graph.Op("Less", {c.In("Ids"), c.graph.Int(0)});
  return {c.graph.Op("Gather", {c.In("W"), c.graph.Op("Where", {is_negative, c.graph.Int(INT64_MAX),
                                                                c.In("Ids")})})};
}

Names SequencePool(Call c) {
  return {c.sparse.Pool(c.In(), c.Rank("X"), c.Columns("X")[0], PoolType(c))};
}

Names SequenceExpand(Call c) { return {c.sparse.Expand(c.In(), c.Columns("Y")[0])}; }

Names SequenceSoftmax(Call c) { return {c.sparse.Softmax(c.In(), c.Columns("X")[0])}; }

// In a trained program, only lookups in tables are sparse, and so fused.
Names FusedEmbeddingPool(Call c) {
  const std::vector<int64_t> sizes = IntsOf(c, "sections");
  const std::string rows =
      c.sparse.LookupAndPool(Arguments(c.op, "W")[0], c.Columns("Ids"), PoolType(c));
  Names sections = c.graph.Split(rows, c.graph.Ints(sizes), sizes.size(), 2);
  for (std::string& section : sections) section = c.graph.Op("Flatten", {section});
  return sections;
}

}  // namespace

Names OnnxCall::Ins(std::string_view slot) const {
  Names names = Arguments(op, slot);
  for (std::string& name : names) name = values.at(name).name;
  return names;
}

std::vector<int> OnnxCall::Columns(std::string_view slot) const {
  std::vector<int> columns;
  for (const std::string& name : Arguments(op, slot)) columns.push_back(values.at(name).column);
  return columns;
}

Tensor OnnxCall::Like(std::string_view slot) const {
  return Describe(*FindVar(block, Arguments(op, slot).at(0))).value();
}

const std::map<std::string, OnnxRule>& OnnxRules() {
  static const std::map<std::string, OnnxRule> rules = {
      {"abs", Same("Abs")},
      {"assign", Assign},
      {"assign_value", AssignValue},
      {"batch_norm", BatchNorm},
      {"cast", Cast},
      {"clip", Clip},
      {"concat", Concat},
      {"dropout", Dropout},
      {"elementwise_add", Elementwise("Add")},
      {"elementwise_div", Elementwise("Div")},
      {"elementwise_max", Elementwise("Max")},
      {"elementwise_min", Elementwise("Min")},
      {"elementwise_mul", Elementwise("Mul")},
      {"elementwise_sub", Elementwise("Sub")},
      {"equal", Same("Equal")},
      {"exp", Same("Exp")},
      {"fill_any_like", FillLike},
      {"fill_constant", FillConstant},
      {"fill_zeros_like", FillLike},
      {"fm_pairwise", FmPairwise},
      {"fused_dense", FusedDense},
      {"fused_embedding_pool", FusedEmbeddingPool},
      {"greater_equal", Same("GreaterOrEqual")},
      {"greater_than", Same("Greater")},
      {"less_equal", Same("LessOrEqual")},
      {"less_than", Same("Less")},
      {"log", Same("Log")},
      {"logical_and", Same("And")},
      {"logical_not", Same("Not")},
      {"logical_or", Same("Or")},
      {"lookup_table_v2", Lookup},
      {"matmul_v2", Matmul},
      {"not_equal", NotEqual},
      {"pairwise_dots", PairwiseDots},
      {"reduce_sum", ReduceSum},
      {"relu", Same("Relu")},
      {"reshape2", Reshape},
      {"scale", Scale},
      {"select_columns", SelectColumns},
      {"sequence_expand", SequenceExpand},
      {"sequence_pool", SequencePool},
      {"sequence_softmax", SequenceSoftmax},
      {"sigmoid", Same("Sigmoid")},
      {"softmax", Softmax},
      {"split", Split},
      {"sqrt", Same("Sqrt")},
      {"square", Square},
      {"sum", Same("Sum")},
      {"tanh", Same("Tanh")},
  };
  return rules;
}

}  // namespace oarlock
