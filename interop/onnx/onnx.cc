#include "interop/onnx/onnx.h"

#include <absl/strings/str_join.h>

#include "base/version.h"
#include "engine/plan/columns.h"
#include "framework/passes.h"
#include "interop/onnx/ops.h"
#include "interop/onnx/recipe.h"
#include "kernels/registry.h"
#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

// Those of ONNX 1.12.
constexpr int kIrVersion = 8;
constexpr int kOpset = 17;
constexpr int kMlOpset = 3;

constexpr std::string_view kAdvice = ". Export it with --format native";

Status CheckOps(const pb::ProgramDesc& program) {
  if (program.blocks_size() > 1) {
    return Mistake("the model has control flow (a loop, a condition or a dynamic RNN), which ",
                   "has no translation to ONNX", kAdvice);
  }
  std::set<std::string> unknown;
  for (const pb::OpDesc& op : program.blocks(0).ops()) {
    if (op.type() == "feed" || op.type() == "fetch" || OnnxRules().contains(op.type())) continue;
    unknown.insert(Escape(op.type()));
  }
  if (unknown.empty()) return OkStatus();
  return Mistake("these ops have no translation to ONNX: ", absl::StrJoin(unknown, ", "), kAdvice);
}

Status CheckSize(int64_t bytes) {
  if (bytes <= INT32_MAX) return OkStatus();
  return Mistake("the model would take ", WithCommas(bytes),
                 " bytes, and an ONNX file holds less than 2 GiB", kAdvice);
}

const MappedTable& TableOf(const StoredModel& model, const std::string& name) {
  return dynamic_cast<const MappedTable&>(*model.tables.at(name));
}

int64_t ParameterBytes(const StoredModel& model) {
  int64_t bytes = 0;
  for (const auto& [name, table] : model.tables) bytes += OnnxBytes(TableOf(model, name));
  for (const auto& [name, weight] : model.weights) bytes += std::ssize(weight->bytes);
  return bytes;
}

Status WriteHeader(const pb::Export& origin, const SideTables& tables, onnx::ModelProto& out) {
  out.set_ir_version(kIrVersion);
  out.set_producer_name("oarlock");
  out.set_producer_version(std::string(kVersion));
  out.mutable_graph()->set_name("oarlock");
  for (const auto& [domain, version] : {std::pair{"", kOpset}, {"ai.onnx.ml", kMlOpset}}) {
    onnx::OperatorSetIdProto& opset = *out.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  const std::optional<std::string> recipe = RecipeJson(origin, tables);
  if (!recipe)
    return Mistake("a name, a split or a side table is not UTF-8, as ONNX's text must be", kAdvice);
  for (const auto& [key, value] : {std::pair{"oarlock.id", origin.id()},
                                   {"oarlock.step", Cat(origin.step())},
                                   {"oarlock.recipe", *recipe}}) {
    onnx::StringStringEntryProto& entry = *out.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  return OkStatus();
}

class Translator {
 public:
  Translator(const StoredModel& model, const pb::BlockDesc& block, OnnxGraph& graph)
      : model_(model),
        recipe_(model.origin->recipe()),
        block_(block),
        graph_(graph),
        sparse_(graph, recipe_) {}

  Status Run(const Placement& placement, const ColumnBinding& binding) {
    OARLOCK_TRY(AddFeeds(binding));
    AddParameters(placement, binding);
    for (const pb::OpDesc& op : block_.ops()) {
      if (op.type() == "fetch") return Finish(Call(op));
      if (op.type() != "feed") {
        OARLOCK_TRY(Annotate(Translate(Call(op)), op.type()));
      }
    }
    return Mistake("the program has no output");
  }

 private:
  OnnxCall Call(const pb::OpDesc& op) { return {graph_, sparse_, block_, values_, op}; }

  int ColumnOf(int feature, const ColumnBinding& binding) const {
    const int copy = feature - recipe_.sparse_size();
    return copy < 0 ? feature : binding.copied_features[copy];
  }

  Status AddFeeds(const ColumnBinding& binding) {
    for (const auto& [feed, source] : binding.feeds) {
      if (source.kind == FeedSource::Kind::kSparse) {
        const int column = ColumnOf(source.feature, binding);
        values_[feed] = {sparse_.Keys(column), column};
      } else if (source.kind == FeedSource::Kind::kValues) {
        const int column = ColumnOf(source.feature, binding);
        values_[feed] = {sparse_.Values(column), column};
      } else if (source.kind == FeedSource::Kind::kDense) {
        values_[feed] = {std::string(kDenseFeed)};
      } else {
        return Mistake("the prediction depends on ", Quote(feed), ", which ONNX is not given");
      }
    }
    return OkStatus();
  }

  void AddParameters(const Placement& placement, const ColumnBinding& binding) {
    for (const auto& [name, weight] : model_.weights) {
      values_[name] = {graph_.Constant(weight->type, weight->shape, RawBytes(weight->bytes))};
    }
    for (size_t i = 0; i < placement.tables.size(); ++i) {
      std::set<int> columns;
      for (const int feature : binding.table_features[i]) {
        columns.insert(ColumnOf(feature, binding));
      }
      const std::string& name = placement.tables[i].name;
      sparse_.AddTable(name, TableOf(model_, name), columns);
    }
  }

  // The sparse column whose sequences the op reads, or -1.
  StatusOr<int> InputColumn(const pb::OpDesc& op) const {
    int column = -1;
    for (const std::string& name : InputNames(op)) {
      if (sparse_.IsTable(name)) continue;
      if (!values_.contains(name)) return Mistake(Quote(name), " has no value in ONNX", kAdvice);
      if (column < 0) column = values_.at(name).column;
    }
    return column;
  }

  Status Translate(const OnnxCall& call) {
    const std::string& type = call.op.type();
    OARLOCK_ASSIGN(int column, InputColumn(call.op));
    const char* slot = type == "batch_norm" ? "Y" : "Out";
    const bool pools = type == "sequence_pool" || type == "fused_embedding_pool";
    if (column < 0 && (pools || type.starts_with("sequence_")))
      return Mistake("its sequences are not those of a column", kAdvice);
    if (type == "sequence_expand" && (call.Columns("X")[0] >= 0 || !call.Like("X").lod.empty()))
      return Mistake("in ONNX it can repeat only rows, not sequences", kAdvice);
    if (pools) {
      column = -1;
    } else if (column >= 0 && sparse_.IsList(column) && call.Like(slot).lod.empty()) {
      return Mistake("it drops the sequences of column ", Quote(recipe_.sparse(column).name()),
                     ", which in ONNX only pooling may do", kAdvice);
    }
    const Names results = OnnxRules().at(type)(call);
    const Names outputs = Arguments(call.op, slot);
    for (size_t i = 0; i < outputs.size(); ++i) values_[outputs[i]] = {results.at(i), column};
    return OkStatus();
  }

  Status Finish(const OnnxCall& fetch) {
    OARLOCK_TRY(InputColumn(fetch.op).status());
    std::string value = fetch.In();
    const int64_t labels = std::max<int64_t>(Product(fetch.Like("X").shape, 1), 1);
    if (fetch.Rank("X") != 2) value = graph_.Op("Reshape", {value, graph_.Ints({-1, labels})});
    graph_.Finish(value, std::string(kPredictionFetch), {"rows", labels});
    return OkStatus();
  }

  const StoredModel& model_;
  const pb::DataConfig& recipe_;
  const pb::BlockDesc& block_;
  OnnxGraph& graph_;
  OnnxSparse sparse_;
  std::map<std::string, OnnxValue> values_;
};

}  // namespace

StatusOr<std::string> ToOnnx(const StoredModel& model) {
  OARLOCK_CHECK(model.origin.has_value());
  const pb::DataConfig& recipe = model.origin->recipe();
  OARLOCK_TRY(CheckOps(model.program));
  OARLOCK_TRY(CheckProgram(BuiltinOps(), model.program));
  OARLOCK_TRY(CheckSize(ParameterBytes(model)));
  // ONNX has no checksums, so damage that went into it would never show.
  for (const auto& [name, table] : model.tables) OARLOCK_TRY(TableOf(model, name).Verify());

  pb::ProgramDesc program = model.program;
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(program));
  OARLOCK_ASSIGN(const ColumnBinding binding, BindColumns(recipe, placement, program));
  FuseEmbeddingPool(*program.mutable_blocks(0));
  FuseDense(*program.mutable_blocks(0));

  onnx::ModelProto out;
  OARLOCK_TRY(WriteHeader(*model.origin, *model.side_tables, out));
  OnnxGraph graph(*out.mutable_graph());
  if (!recipe.dense().empty()) {
    graph.Input(std::string(kDenseFeed), DataType::kFloat32, {"rows", DenseWidth(recipe)});
  }
  OARLOCK_TRY(Translator(model, program.blocks(0), graph).Run(placement, binding));
  OARLOCK_TRY(CheckSize(static_cast<int64_t>(out.ByteSizeLong())));
  return out.SerializeAsString();
}

}  // namespace oarlock
