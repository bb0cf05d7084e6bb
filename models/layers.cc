#include "models/layers.h"

#include <cmath>

#include "base/hash.h"

namespace oarlock {
namespace {

pb::VarDesc ParameterVar(const std::string& name, const Shape& shape) {
  pb::VarDesc var = MakeVar(name, {.shape = shape});
  var.set_persistable(true);
  var.set_is_parameter(true);
  return var;
}

}  // namespace

Layers::Layers(const OpRegistry& registry, uint64_t seed) : registry_(registry), seed_(seed) {
  *model_.mutable_main() = NewProgram();
  *model_.mutable_startup() = NewProgram();
}

void Layers::Append(const pb::OpDesc& op) {
  if (status_.ok()) status_ = AppendOp(registry_, op, *model_.mutable_main(), 0, main_vars_);
}

std::string Layers::Feed(std::string_view name, const Tensor& like) {
  if (main_vars_.FindIn(0, name) == nullptr) *main().add_vars() = MakeVar(name, like);
  AppendFeedOp(name, feeds_++, main());
  return std::string(name);
}

std::string Layers::Table(const std::string& name, int64_t width) {
  *main().add_vars() = ParameterVar(name, {kUnknown, width});
  return name;
}

int32_t Layers::SeedOf(const std::string& name) const {
  return static_cast<int32_t>(Hash64(name, seed_) >> 33);
}

std::string Layers::NewParameter(const std::string& name, const Shape& shape,
                                 std::string_view filler, Attrs attrs) {
  *main().add_vars() = *startup().add_vars() = ParameterVar(name, shape);
  attrs["shape"] = std::vector<int64_t>(shape.begin(), shape.end());
  const pb::OpDesc fill = MakeOp(filler, {}, {{"Out", {name}}}, attrs);
  if (status_.ok())
    status_ = AppendOp(registry_, fill, *model_.mutable_startup(), 0, startup_vars_);
  return name;
}

std::string Layers::Parameter(const std::string& name, const Shape& shape, float bound) {
  if (bound <= 0) return NewParameter(name, shape, "fill_constant", {});
  return NewParameter(name, shape, "uniform_random",
                      {{"min", -bound}, {"max", bound}, {"seed", SeedOf(name)}});
}

std::string Layers::FilledParameter(const std::string& name, const Shape& shape, float value) {
  return NewParameter(name, shape, "fill_constant", {{"value", value}});
}

std::string Layers::Constant(const std::string& name, const std::vector<float>& values) {
  Append(MakeOp("assign_value", {}, {{"Out", {name}}},
                {{"shape", std::vector<int64_t>{std::ssize(values)}}, {"fp32_values", values}}));
  return name;
}

std::string Layers::Op(std::string_view type, const Slots& inputs, const std::string& out,
                       const Attrs& attrs) {
  Append(MakeOp(type, inputs, {{"Out", {out}}}, attrs));
  return out;
}

Names Layers::SplitColumns(const std::string& x, const std::vector<int32_t>& sections) {
  Names pieces;
  for (size_t i = 0; i < sections.size(); ++i) pieces.push_back(Cat("piece", i, ".", x));
  Append(MakeOp("split", {{"X", {x}}}, {{"Out", pieces}}, {{"axis", 1}, {"sections", sections}}));
  return pieces;
}

std::string Layers::ConcatColumns(const Names& pieces, const std::string& out) {
  return Op("concat", {{"X", pieces}}, out, {{"axis", 1}});
}

std::string Layers::Sum(const Names& terms, const std::string& out) {
  return terms.size() == 1 ? terms[0] : Op("sum", {{"X", terms}}, out);
}

std::string Layers::SumColumns(const std::string& x, const std::string& out) {
  return Op("reduce_sum", {{"X", {x}}}, out,
            {{"dim", std::vector<int32_t>{1}}, {"keep_dim", true}});
}

std::string Layers::ByRow(std::string_view type, const std::string& x, const std::string& y,
                          const std::string& out) {
  return Op(type, {{"X", {x}}, {"Y", {y}}}, out, {{"axis", 0}});
}

std::string Layers::Lookup(const std::string& table, const std::string& keys) {
  return Op("lookup_table_v2", {{"W", {table}}, {"Ids", {keys}}}, "rows." + keys,
            {{"is_sparse", true}, {"is_distributed", true}});
}

std::string Layers::Pool(const std::string& x, const std::string& pool_type,
                         const std::string& out) {
  return Op("sequence_pool", {{"X", {x}}}, out, {{"pooltype", pool_type}});
}

std::string Layers::Embed(const std::string& table, const std::string& keys) {
  return Pool(Lookup(table, keys), "AVERAGE", "pooled." + keys);
}

float Layers::BoundFor(const Names& inputs) {
  int64_t fan_in = 0;
  for (const std::string& input : inputs) fan_in += Columns(input);
  return 1 / std::sqrt(static_cast<float>(fan_in));
}

std::string Layers::Product(const std::string& name, const Names& inputs, int64_t width) {
  const float bound = BoundFor(inputs);
  Names products;
  for (const std::string& input : inputs) {
    const std::string weights =
        Parameter(Cat(name, ".weight.", input), {Columns(input), width}, bound);
    products.push_back(
        Op("matmul_v2", {{"X", {input}}, {"Y", {weights}}}, Cat(name, ".product.", input)));
  }
  return Sum(products, name + ".products");
}

std::string Layers::Affine(const std::string& name, const Names& inputs, int64_t width,
                           const std::string& out) {
  const std::string product = Product(name, inputs, width);
  const std::string bias = Parameter(name + ".bias", {width}, BoundFor(inputs));
  return Op("elementwise_add", {{"X", {product}}, {"Y", {bias}}}, out);
}

std::string Layers::Dense(const std::string& name, const Names& inputs, int64_t width, bool relu) {
  const std::string biased = Affine(name, inputs, width, relu ? name + ".biased" : name);
  return relu ? Op("relu", {{"X", {biased}}}, name) : biased;
}

std::string Layers::BatchNorm(const std::string& name, const std::string& x) {
  const Shape shape = {Columns(x)};
  const Slots inputs = {{"X", {x}},
                        {"Scale", {FilledParameter(name + ".scale", shape, 1)}},
                        {"Bias", {FilledParameter(name + ".bias", shape, 0)}},
                        {"Mean", {FilledParameter(name + ".mean", shape, 0)}},
                        {"Variance", {FilledParameter(name + ".variance", shape, 1)}}};
  Append(MakeOp("batch_norm", inputs,
                {{"Y", {name}},
                 {"MeanOut", {name + ".next_mean"}},
                 {"VarianceOut", {name + ".next_variance"}},
                 {"SavedMean", {name + ".saved_mean"}},
                 {"SavedVariance", {name + ".saved_variance"}}}));
  return name;
}

std::string Layers::Dropout(const std::string& x, float share, const std::string& out, int run) {
  Attrs attrs = {{"dropout_prob", share},
                 {"dropout_implementation", std::string("upscale_in_train")},
                 {"seed", SeedOf(out)}};
  if (run > 1) attrs["run"] = run;
  Append(MakeOp("dropout", {{"X", {x}}}, {{"Out", {out}}, {"Mask", {out + ".mask"}}}, attrs));
  return out;
}

int64_t Layers::Columns(const std::string& x) {
  const pb::VarDesc* var = main_vars_.FindIn(0, x);
  const Shape shape = var != nullptr ? Describe(*var).value_or(Tensor()).shape : Shape();
  if (shape.size() == 2) return shape[1];
  status_.Update(Mistake(Quote(x), " is not a matrix"));
  return 1;
}

StatusOr<pb::Model> Layers::Finish(const Names& fetches) {
  OARLOCK_TRY(status_);
  for (const std::string& name : fetches) AppendFetch(name, main());
  return model_;
}

}  // namespace oarlock
