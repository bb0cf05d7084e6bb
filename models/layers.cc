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

void Layers::Append(const pb::OpDesc& op, pb::BlockDesc& block) {
  if (status_.ok()) status_ = AppendOp(registry_, op, block);
}

std::string Layers::Feed(std::string_view name, const Tensor& like) {
  AppendFeed(name, like, main());
  return std::string(name);
}

std::string Layers::Table(const std::string& name, int64_t width) {
  *main().add_vars() = ParameterVar(name, {kUnknown, width});
  return name;
}

std::string Layers::Parameter(const std::string& name, const Shape& shape, float bound) {
  *main().add_vars() = *startup().add_vars() = ParameterVar(name, shape);
  Attrs attrs = {{"shape", std::vector<int64_t>(shape.begin(), shape.end())}};
  if (bound > 0) {
    const auto seed = static_cast<int32_t>(Hash64(name, seed_) >> 33);
    attrs.insert({{"min", -bound}, {"max", bound}, {"seed", seed}});
  }
  Append(MakeOp(bound > 0 ? "uniform_random" : "fill_constant", {}, {{"Out", {name}}}, attrs),
         startup());
  return name;
}

std::string Layers::Op(std::string_view type, const Slots& inputs, const std::string& out,
                       const Attrs& attrs) {
  Append(MakeOp(type, inputs, {{"Out", {out}}}, attrs), main());
  return out;
}

Names Layers::SplitColumns(const std::string& x, const std::vector<int32_t>& sections) {
  Names pieces;
  for (size_t i = 0; i < sections.size(); ++i) pieces.push_back(Cat("piece", i, ".", x));
  Append(MakeOp("split", {{"X", {x}}}, {{"Out", pieces}}, {{"axis", 1}, {"sections", sections}}),
         main());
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

std::string Layers::Dense(const std::string& name, const Names& inputs, int64_t width, bool relu) {
  int64_t fan_in = 0;
  for (const std::string& input : inputs) fan_in += Columns(input);
  const float bound = 1 / std::sqrt(static_cast<float>(fan_in));
  Names products;
  for (const std::string& input : inputs) {
    const std::string weights =
        Parameter(Cat(name, ".weight.", input), {Columns(input), width}, bound);
    products.push_back(
        Op("matmul_v2", {{"X", {input}}, {"Y", {weights}}}, Cat(name, ".product.", input)));
  }
  const std::string sum = Sum(products, name + ".products");
  const std::string bias = Parameter(name + ".bias", {width}, bound);
  const std::string biased =
      Op("elementwise_add", {{"X", {sum}}, {"Y", {bias}}}, relu ? name + ".biased" : name);
  return relu ? Op("relu", {{"X", {biased}}}, name) : biased;
}

int64_t Layers::Columns(const std::string& x) {
  const pb::VarDesc* var = FindVar(main(), x);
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
