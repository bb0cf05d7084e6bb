#include "inference/named_outputs.h"

#include <set>

#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr std::string_view kLogit = "logit";

// Empty if there is none. data.negative_rate renames the sigmoid's result.
std::string InputOfSigmoid(const pb::BlockDesc& block) {
  Names result = {Cat(kPredictionFetch, "@SAMPLED")};
  if (FindVar(block, result[0]) == nullptr) result = {Cat(kPredictionFetch)};
  for (int i = block.ops_size() - 1; i >= 0; --i) {
    const pb::OpDesc& op = block.ops(i);
    if (OutputNames(op) != result) continue;
    if (op.type() == "sigmoid") return Arguments(op, "X")[0];
    if (op.type() != "assign") break;
    result = Arguments(op, "X");
  }
  return "";
}

bool HasRowOfEach(const pb::VarDesc& var) {
  const StatusOr<Tensor> like = Describe(var);
  return like.ok() && !var.persistable() && like->kind == VarKind::kLodTensor &&
         like->lod.empty() && !like->shape.empty() && like->shape[0] == kUnknown &&
         (Product(like->shape, 1) > 0 || var.name() == kPredictionFetch);
}

StatusOr<const pb::VarDesc*> FindOutput(const pb::BlockDesc& block, const std::string& name) {
  const std::string logit = InputOfSigmoid(block);
  const pb::VarDesc* var = FindVar(block, name);
  if (var == nullptr && name == kLogit && !logit.empty()) var = FindVar(block, logit);
  if (var == nullptr) {
    Names known;
    if (!logit.empty()) known.emplace_back(kLogit);
    for (const pb::VarDesc& other : block.vars()) {
      if (HasRowOfEach(other)) known.push_back(other.name());
    }
    return Mistake("the model has no variable ", Quote(name), "; the nearest is ",
                   Quote(Nearest(name, known)));
  }
  if (HasRowOfEach(*var)) return var;
  OARLOCK_ASSIGN(const Tensor like, Describe(*var));
  std::string what = Cat("has the shape ", ToString(like.shape));
  if (!like.lod.empty()) what = "is a sequence for each";
  if (var->persistable()) what = "is a parameter";
  if (like.kind != VarKind::kLodTensor) what = Cat("is ", NameOf(like.kind));
  return Mistake("an output needs one row of a known size for each example, but ", Quote(name), " ",
                 what);
}

Status CheckNeedsNoTarget(const pb::ProgramDesc& program, const std::string& variable) {
  // The job's own prediction is served as it is.
  if (variable == kPredictionFetch) return OkStatus();
  OARLOCK_ASSIGN(const pb::ProgramDesc part, Prune(program, {variable}));
  for (const std::string& feed : FeedNames(part.blocks(0))) {
    if (feed != kLabelFeed && feed != kWeightFeed && !FoldCase(feed).starts_with(LabelFeed("")))
      continue;
    return Mistake(Quote(variable), " depends on the input ", Quote(feed),
                   ", which is not read for a prediction");
  }
  return OkStatus();
}

// Returns the variable that holds it in one of the types that are fetched.
StatusOr<std::string> Widen(const OpRegistry& registry, const pb::VarDesc& var,
                            pb::ProgramDesc& program) {
  OARLOCK_ASSIGN(const Tensor like, Describe(var));
  const DataType wide = IsFloating(like.type) ? DataType::kFloat32 : DataType::kInt64;
  if (like.type == wide || like.type == DataType::kFloat64) return var.name();
  std::string name = var.name() + "@WIDE";
  while (FindVar(program.blocks(0), name) != nullptr) name += "@";
  OARLOCK_TRY(AppendOp(registry,
                       MakeOp("cast", {{"X", {var.name()}}}, {{"Out", {name}}},
                              {{"in_dtype", static_cast<int32_t>(like.type)},
                               {"out_dtype", static_cast<int32_t>(wide)}}),
                       program, 0));
  return name;
}

template <typename Features, typename Predicate>
void KeepIf(Features& features, const Predicate& is_kept) {
  features.erase(std::remove_if(features.begin(), features.end(), std::not_fn(is_kept)),
                 features.end());
}

}  // namespace

void NarrowRecipe(const Names& feeds, pb::DataConfig& recipe) {
  std::set<std::string> fed;
  for (const std::string& feed : feeds) fed.insert(FoldCase(feed));
  KeepIf(*recipe.mutable_dense(), [&](const pb::DenseColumn& feature) {
    return fed.contains(std::string(kDenseFeed)) || fed.contains(DenseFeed(feature.name()));
  });
  for (const pb::SparseColumn& feature : recipe.sparse()) {
    if (!fed.contains(SparseFeed(feature.name()))) continue;
    for (const std::string& member : feature.cross()) fed.insert(SparseFeed(member));
  }
  KeepIf(*recipe.mutable_sparse(), [&](const pb::SparseColumn& feature) {
    return fed.contains(SparseFeed(feature.name())) || fed.contains(ValuesFeed(feature.name()));
  });
}

Status NarrowToOutputs(const OpRegistry& registry, const Names& outputs, pb::ProgramDesc& program,
                       pb::DataConfig& recipe) {
  Names fetches;
  for (const std::string& name : outputs) {
    OARLOCK_ASSIGN(const pb::VarDesc* var, FindOutput(program.blocks(0), name));
    OARLOCK_TRY(CheckNeedsNoTarget(program, var->name()));
    OARLOCK_ASSIGN(fetches.emplace_back(), Widen(registry, *var, program));
  }
  OARLOCK_ASSIGN(program, Prune(program, fetches));
  NarrowRecipe(FeedNames(program.blocks(0)), recipe);
  if (!recipe.dense().empty() || !recipe.sparse().empty()) return OkStatus();
  return Mistake(Quote(outputs[0]), " depends on no feature");
}

}  // namespace oarlock
