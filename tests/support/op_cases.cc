#include "tests/support/op_cases.h"

#include <cmath>

#include "tests/support/check.h"

namespace oarlock {
namespace {

using Ints = std::vector<int32_t>;
using Longs = std::vector<int64_t>;

pb::OpDesc Op(std::string_view type, const Slots& inputs, const Attrs& attrs = {},
              const Names& outs = {"out"}) {
  return MakeOp(type, inputs, {{"Out", outs}}, attrs);
}

pb::OpDesc Fields(const Names& ids, const char* pool) {
  return MakeOp("fused_fields", {{"W", {"a"}}, {"Ids", ids}, {"Projection", {"column"}}},
                {{"Projected", {"p"}}, {"Pairwise", {"q"}}, {"FirstOrder", {"r"}}, {"Sum", {"s"}}},
                {{"pooltype", std::string(pool)}});
}

Attrs Pool(const char* type, Attrs more = {}) {
  more["pooltype"] = std::string(type);
  return more;
}

pb::OpDesc Conv(const std::string& x, const std::string& filter, const Attrs& attrs) {
  return MakeOp("conv2d", {{"Input", {x}}, {"Filter", {filter}}}, {{"Output", {"out"}}}, attrs);
}

pb::OpDesc Dropout(const Slots& inputs, const char* how, Attrs attrs) {
  attrs["dropout_implementation"] = std::string(how);
  return MakeOp("dropout", inputs, {{"Out", {"out"}}, {"Mask", {"mask"}}}, attrs);
}

void AddDnnExamples(std::vector<OpExample>& examples) {
  const Values in = {{"image", {{1, 1, 2, 3}, {1, -2, 3, 4, 5, -6}}},
                     {"filter", {{1, 1, 2, 2}, {1, 0, 10, 100}}},
                     {"logits", {{2, 2}, {0, std::log(3.0F), 500, -500}}},
                     {"rows", {{2, 1}, {1, 7}}},
                     {"scale", {{1}, {10}}},
                     {"bias", {{1}, {1}}},
                     {"mean", {{1}, {0}}},
                     {"variance", {{1}, {2}}}};
  const Slots image = {{"X", {"image"}}};
  const Slots rows = {{"X", {"rows"}}};
  examples.insert(
      examples.end(),
      {{Conv("image", "filter", {}), in, {{"out", {541, -552}}}},
       {Op("pool2d", image, {{"ksize", Ints{1, 2}}}), in, {{"out", {1, 3, 5, 5}}}},
       {Op("pool2d", image, {{"pooling_type", std::string("avg")}, {"ksize", Ints{2, 2}}}),
        in,
        {{"out", {2, 0}}}},
       {Op("softmax", {{"X", {"logits"}}}), in, {{"out", {0.25, 0.75, 1, 0}}}},
       // The mean is 4 and the variance 9, or 18 unbiased.
       {BatchNormOf("rows", "y", {{"epsilon", 7.0F}, {"momentum", 0.75F}}),
        in,
        {{"y", {-6.5, 8.5}},
         {"y_mean", {1}},
         {"y_variance", {6}},
         {"y_used", {4}},
         {"y_inverse", {0.25}}}},
       {Dropout(rows, "upscale_in_train", {{"dropout_prob", 1.0F}}),
        in,
        {{"out", {0, 0}}, {"mask", {0, 0}}}},
       {Dropout(rows, "downgrade_in_infer", {{"dropout_prob", 0.25F}, {"is_test", true}}),
        in,
        {{"out", {0.75, 5.25}}, {"mask", {0.75, 0.75}}}}});
}

void AddDnnCases(Random& random, int64_t rows, std::vector<OpCase>& cases) {
  const auto floats = [&](const Shape& shape) { return RandomFloats(random, shape); };
  const Slots x = {{"X", {"x"}}};
  // No two pixels of an image are close, so a small step leaves each window's greatest as it is.
  Value images = floats({rows, 2, 5, 4});
  for (size_t i = 0; i < images.floats.size(); ++i) {
    images.floats[i] = static_cast<float>(i * 31 % 97) / 50 - 1;
  }
  const auto pool = [&](const char* type, Attrs attrs) {
    attrs.insert({{"pooling_type", std::string(type)},
                  {"ksize", Ints{3, 2}},
                  {"strides", Ints{2, 1}},
                  {"paddings", Ints{1, 0}}});
    return OpCase{Op("pool2d", x, attrs), {{"x", images}}};
  };
  const auto norm = [&](const Shape& shape, const Attrs& attrs) {
    return OpCase{BatchNormOf("x", "y", attrs),
                  {{"x", floats(shape)},
                   {"scale", floats({3})},
                   {"bias", floats({3})},
                   {"mean", floats({3})},
                   {"variance", {{3}, {0.5, 1, 2}}}}};
  };
  cases.insert(cases.end(),
               {{Conv("x", "w", {{"paddings", Ints{1, 1}}}),
                 {{"x", floats({rows, 1, 3, 4})}, {"w", floats({2, 1, 3, 3})}}},
                {Conv("x", "w",
                      {{"strides", Ints{2, 1}},
                       {"dilations", Ints{1, 2}},
                       {"paddings", Ints{0, 1}},
                       {"groups", 2}}),
                 {{"x", floats({rows, 4, 5, 3})}, {"w", floats({6, 2, 2, 2})}}},
                pool("max", {}),
                pool("avg", {}),
                pool("avg", {{"exclusive", false}}),
                pool("max", {{"global_pooling", true}}),
                {Op("softmax", x), {{"x", floats({rows, 5})}}},
                {Op("softmax", x, {{"axis", 1}}), {{"x", floats({rows, 3, 2})}}},
                {Op("softmax", x, {{"axis", 0}}), {{"x", floats({rows, 2})}}},
                norm({rows, 3}, {{"epsilon", 0.01F}}),
                norm({rows, 3, 2, 2}, {{"momentum", 0.5F}}),
                norm({rows, 3, 2}, {{"use_global_stats", true}}),
                {Dropout(x, "downgrade_in_infer", {{"seed", 3}}), {{"x", floats({rows, 5})}}},
                {Dropout(x, "upscale_in_train", {{"run", 2}}), {{"x", floats({rows, 5})}}},
                {Dropout({{"X", {"x"}}, {"RowSeeds", {"seeds"}}}, "upscale_in_train",
                         {{"dropout_prob", 0.3F}}),
                 {{"x", floats({rows, 2, 3})}, {"seeds", RandomIds(random, rows, 1000, 1, 1)}}}});
}

}  // namespace

pb::OpDesc BatchNormOf(const std::string& x, const std::string& y, const Attrs& attrs) {
  return MakeOp("batch_norm",
                {{"X", {x}},
                 {"Scale", {"scale"}},
                 {"Bias", {"bias"}},
                 {"Mean", {"mean"}},
                 {"Variance", {"variance"}}},
                {{"Y", {y}},
                 {"MeanOut", {y + "_mean"}},
                 {"VarianceOut", {y + "_variance"}},
                 {"SavedMean", {y + "_used"}},
                 {"SavedVariance", {y + "_inverse"}}},
                attrs);
}

Names SmoothOutputs(const OpRegistry& registry, const pb::OpDesc& op) {
  Names names;
  for (const SlotDef& slot : Must(registry.Find(op.type()))->outputs) {
    if (!slot.constant) std::ranges::copy(Arguments(op, slot.name), std::back_inserter(names));
  }
  return names;
}

std::vector<OpExample> OpExamples() {
  const Values in = {
      {"a", {{2, 3}, {1, -2, 3, 4, 5, -6}}},
      {"b", {{3, 2}, {1, 0, 0, 1, 2, -1}}},
      {"row", {{3}, {10, 20, 30}}},
      {"column", {{4, 1}, {1, 2, 3, 4}}},
      {"a_ids", {.shape = {3}, .ints = {1, 0, 0}, .is_int = true, .offsets = {0, 2, 3}}},
      {"pair", {{2}, {-8, 1}}},
      {"logits", {{3}, {0, std::log(3.0F), -200}}},
      {"labels", {{3}, {1, 0, 1}}},
      {"ragged", {.shape = {3, 2}, .floats = {1, 2, 3, 6, 5, 7}, .offsets = {0, 2, 2, 3}}},
      {"ids", {.shape = {3}, .ints = {2, 0, 2}, .is_int = true, .offsets = {0, 2, 3}}},
      {"more_ids", {.shape = {1}, .ints = {1}, .is_int = true, .offsets = {0, 0, 1}}},
  };
  const auto example = [&](const pb::OpDesc& op, const std::vector<float>& out) {
    return OpExample{op, in, {{"out", out}}};
  };
  const Slots a = {{"X", {"a"}}};
  std::vector<OpExample> examples = {
      example(Op("fill_constant", {}, {{"shape", Longs{2}}, {"value", 7.0F}}), {7, 7}),
      example(Op("fill_any_like", {{"X", {"ids"}}}, {{"value", 2.0F}}), {2, 2, 2}),
      example(Op("uniform_random", {}, {{"shape", Longs{2}}, {"min", 3.0F}, {"max", 3.0F}}),
              {3, 3}),
      example(Op("elementwise_add", {{"X", {"a"}}, {"Y", {"row"}}}), {11, 18, 33, 14, 25, 24}),
      example(Op("elementwise_add", {{"X", {"a"}}, {"Y", {"pair"}}}, {{"axis", 0}}),
              {-7, -10, -5, 5, 6, -5}),
      example(Op("sum", {{"X", {"row", "labels", "row"}}}), {21, 40, 61}),
      example(Op("relu", a), {1, 0, 3, 4, 5, 0}),
      example(Op("sigmoid", {{"X", {"logits"}}}), {0.5, 0.75, 0}),
      example(Op("sigmoid_cross_entropy_with_logits", {{"X", {"logits"}}, {"Label", {"labels"}}}),
              {std::log(2.0F), std::log(4.0F), 200}),
      example(Op("reduce_sum", a, {{"dim", Ints{0}}}), {5, 3, -3}),
      example(Op("reduce_sum", a, {{"dim", Ints{-1}}}), {2, 3}),
      example(Op("reduce_sum", a, {{"reduce_all", true}}), {5}),
      example(Op("mean", {{"X", {"row"}}}), {20}),
      example(Op("concat", {{"X", {"b", "ragged"}}}, {{"axis", 1}}),
              {1, 0, 1, 2, 0, 1, 3, 6, 2, -1, 5, 7}),
      {Op("split", a, {{"axis", 1}, {"sections", Ints{2, 1}}}, {"p", "q"}),
       in,
       {{"p", {1, -2, 4, 5}}, {"q", {3, -6}}}},
      example(Op("matmul_v2", {{"X", {"a"}}, {"Y", {"b"}}}), {7, -5, -8, 11}),
      example(Op("matmul_v2", {{"X", {"b"}}, {"Y", {"a"}}}, {{"trans_x", true}, {"trans_y", true}}),
              {7, -8, -5, 11}),
      example(Op("fused_dense", {{"X", {"a", "a"}}, {"W", {"b", "b"}}, {"Bias", {"pair"}}},
                 {{"relu", true}}),
              {6, 0, 0, 23}),
      example(Op("fused_comparison", {{"X", {"b"}}, {"Y", {"ragged"}}}),
              {1, 0, 1, 2, 0, -2, 1, 0, 0, 1, 3, 6, -3, -5, 0, 6, 2, -1, 5, 7, -3, -8, 10, -7}),
      example(Op("fused_multiply_add", {{"X", {"b"}}, {"Y", {"ragged"}}, {"Z", {"b"}}}),
              {2, 0, 0, 7, 12, -8}),
      example(Op("fm_pairwise", a, {{"fields", 3}}), {-2 + 3 - 6, 20 - 24 - 30}),
      example(Op("pairwise_dots", a, {{"fields", 3}}), {-2, 3, -6, 20, -24, -30}),
      example(Op("lookup_table_v2", {{"W", {"b"}}, {"Ids", {"ids"}}}), {2, -1, 1, 0, 2, -1}),
      example(Op("sequence_pool", {{"X", {"ragged"}}}, Pool("AVERAGE")), {2, 4, 0, 0, 5, 7}),
      example(Op("sequence_pool", {{"X", {"ragged"}}}, Pool("SUM")), {4, 8, 0, 0, 5, 7}),
      // Row 0 pools to (2.5, 1.5 | -1.5) and (0, 0 | 0); row 1 to (1, -2 | 3) and (4, 5 | -6).
      {Fields({"a_ids", "more_ids"}, "AVERAGE"),
       in,
       {{"p", {5.5, 29}}, {"q", {0, -6}}, {"r", {-1.5, -3}}, {"s", {2.5, 1.5, 5, 3}}}},
      // The rows pool to (1.5, -0.5) and (2, -1).
      example(Op("fused_projections", {{"W", {"b"}}, {"Ids", {"ids"}}, {"Projection", {"a"}}}),
              {-0.5, -5.5, 7.5, -2, -9, 12}),
      {Op("fused_embedding_pool", {{"W", {"b"}}, {"Ids", {"ids", "more_ids"}}},
          Pool("AVERAGE", {{"sections", Ints{1, 1}}}), {"p", "q"}),
       in,
       {{"p", {1.5, 0, 2, 0}}, {"q", {-0.5, 0, -1, 1}}}},
  };
  AddDnnExamples(examples);
  AddPortableExamples(examples);
  return examples;
}

std::vector<OpCase> RandomOpCases(uint64_t seed, int64_t rows) {
  Random random({seed});
  const auto floats = [&](const Shape& shape) { return RandomFloats(random, shape); };
  const auto ids = [&] { return RandomIds(random, rows, 6); };
  const Slots x = {{"X", {"x"}}};
  const Slots xy = {{"X", {"x"}}, {"Y", {"y"}}};
  const Slots both = {{"X", {"x", "y"}}};
  std::vector<OpCase> cases = {
      {Op("fill_constant", {}, {{"shape", Longs{rows, 3}}, {"value", 0.5F}}), {}},
      {Op("fill_any_like", {{"X", {"ids"}}}, {{"value", 2.0F}}), {{"ids", ids()}}},
      {Op("uniform_random", {}, {{"shape", Longs{rows, 3}}, {"seed", 5}}), {}},
      {Op("elementwise_add", xy), {{"x", floats({rows, 2, 3})}, {"y", floats({3})}}},
      {Op("elementwise_add", xy, {{"axis", 1}}), {{"x", floats({rows, 2, 3})}, {"y", floats({2})}}},
      {Op("elementwise_add", xy), {{"x", floats({rows, 3})}, {"y", floats({rows, 3})}}},
      {Op("sum", {{"X", {"x", "y", "x"}}}), {{"x", floats({rows, 9})}, {"y", floats({rows, 9})}}},
      {Op("relu", x), {{"x", floats({rows, 5})}}},
      {Op("sigmoid", x), {{"x", floats({rows, 5})}}},
      {Op("sigmoid_cross_entropy_with_logits", {{"X", {"x"}}, {"Label", {"y"}}}),
       {{"x", floats({rows, 2})}, {"y", floats({rows, 2})}}},
      {Op("reduce_sum", x, {{"dim", Ints{1}}, {"keep_dim", true}}), {{"x", floats({rows, 3, 2})}}},
      {Op("reduce_sum", x, {{"dim", Ints{1, 2}}}), {{"x", floats({rows, 3, 2})}}},
      {Op("reduce_sum", x, {{"dim", Ints{0}}}), {{"x", floats({rows, 3})}}},
      {Op("mean", x), {{"x", floats({rows, 3})}}},
      {Op("concat", both, {{"axis", -1}}), {{"x", floats({rows, 3})}, {"y", floats({rows, 2})}}},
      {Op("concat", both, {{"axis", 0}}), {{"x", floats({rows, 3})}, {"y", floats({2, 3})}}},
      {Op("split", x, {{"axis", 1}, {"sections", Ints{3, 1}}}, {"p", "q"}),
       {{"x", floats({rows, 4, 2})}}},
      {Op("fused_comparison", xy), {{"x", floats({rows, 19})}, {"y", floats({rows, 19})}}},
      {Op("fused_multiply_add", {{"X", {"x"}}, {"Y", {"y"}}, {"Z", {"z"}}}),
       {{"x", floats({rows, 7})}, {"y", floats({rows, 7})}, {"z", floats({rows, 7})}}},
      {Op("fm_pairwise", x, {{"fields", 3}}), {{"x", floats({rows, 33})}}},
      {Op("pairwise_dots", x, {{"fields", 4}}), {{"x", floats({rows, 12})}}},
  };
  // No sum of this and a random float is near the kink of ReLU, where there is no derivative.
  Value small_bias = floats({9});
  for (float& bias : small_bias.floats) bias /= 20;
  for (const bool first : {false, true}) {
    for (const bool second : {false, true}) {
      cases.push_back({Op("matmul_v2", xy, {{"trans_x", first}, {"trans_y", second}}),
                       {{"x", floats(first ? Shape{5, rows} : Shape{rows, 5})},
                        {"y", floats(second ? Shape{3, 5} : Shape{5, 3})}}});
    }
    cases.push_back({Op("fused_dense", {{"X", {"x", "y"}}, {"W", {"w", "v"}}, {"Bias", {"b"}}},
                        {{"relu", first}}),
                     {{"x", floats({rows, 4})},
                      {"y", floats({rows, 2})},
                      {"w", floats({4, 9})},
                      {"v", floats({2, 9})},
                      {"b", floats({9})}}});
    cases.push_back(
        {Op("lookup_table_v2", {{"W", {"w"}}, {"Ids", {"ids"}}}, {{"is_sparse", first}}),
         {{"w", floats({6, 9})}, {"ids", ids()}}});
    const char* pool = first ? "AVERAGE" : "SUM";
    cases.push_back({Op("fused_dense", {{"Base", {"x"}}, {"Bias", {"b"}}}, {{"relu", first}}),
                     {{"x", floats({rows, 9})}, {"b", small_bias}}});
    cases.push_back({Fields({"one", "some", "one"}, pool),
                     {{"a", floats({6, 10})},
                      {"column", floats({27, 3})},
                      {"one", RandomIds(random, rows, 3, 1, 1)},
                      {"some", ids()}}});
    cases.push_back({Op("fused_projections",
                        {{"W", {"a"}},
                         {"Ids", {"one", "some"}},
                         {"Projection", {"u", "v"}},
                         {"X", first ? Names{"x", "y"} : Names{}}},
                        Pool(pool), {"p", "q"}),
                     {{"a", floats({6, 5})},
                      {"u", floats({first ? 15 : 10, 3})},
                      {"v", floats({first ? 15 : 10, 2})},
                      {"one", RandomIds(random, rows, 3, 1, 1)},
                      {"some", ids()}}});
    if (first) cases.back().inputs.insert({{"x", floats({rows, 2})}, {"y", floats({rows, 3})}});
    const Value lengths = ids();
    Value ragged = floats({lengths.shape[0], 9});
    ragged.offsets = lengths.offsets;
    cases.push_back({Op("sequence_pool", x, Pool(pool)), {{"x", ragged}}});
    cases.push_back({Op("fused_embedding_pool", {{"W", {"w"}}, {"Ids", {"i", "j"}}},
                        Pool(pool, {{"sections", Ints{16, 1, 3}}}), {"p", "q", "r"}),
                     {{"w", floats({6, 20})}, {"i", ids()}, {"j", ids()}}});
  }
  AddDnnCases(random, rows, cases);
  AddPortableCases(random, rows, cases);
  return cases;
}

pb::ProgramDesc WithScalarLoss(const OpRegistry& registry, OpCase& op_case, uint64_t seed) {
  Random random({seed});
  pb::ProgramDesc program = ProgramWith(op_case.inputs);
  pb::BlockDesc& block = *program.mutable_blocks(0);
  const auto append = [&](const pb::OpDesc& op) { Must(AppendOp(registry, op, block)); };
  append(op_case.op);
  Names terms;
  for (const auto& [name, out] :
       Must(RunProgram(registry, program, op_case.inputs, SmoothOutputs(registry, op_case.op)))) {
    const std::string labels = name + ".labels";
    op_case.inputs[labels] = RandomFloats(random, out.shape);
    *block.add_vars() = MakeVar(labels, op_case.inputs[labels].View());
    append(Op("sigmoid_cross_entropy_with_logits", {{"X", {name}}, {"Label", {labels}}}, {},
              {name + ".losses"}));
    append(Op("reduce_sum", {{"X", {name + ".losses"}}}, {{"reduce_all", true}},
              {terms.emplace_back(name + ".total")}));
  }
  if (!terms.empty()) append(Op("sum", {{"X", terms}}, {}, {"loss"}));
  return program;
}

}  // namespace oarlock
