// Names arise where features are laid side by side. Ops that work column by column pass them on in
// both directions, so variables fall into sets that share their last axis.
#include "engine/plan/column_names.h"

#include <set>

#include <absl/strings/str_join.h>

#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

bool WorksByColumn(const std::string& type) {
  static const std::set<std::string> types = {"assign",  "batch_norm", "dropout", "relu", "scale",
                                              "sigmoid", "softmax",    "square",  "sum",  "tanh"};
  return type.starts_with("elementwise_") || types.contains(type);
}

class Tracer {
 public:
  Tracer(const pb::BlockDesc& block, const pb::DataConfig& data) : data_(data) {
    for (const pb::VarDesc& var : block.vars()) {
      const Shape shape = Describe(var).value_or(Tensor()).shape;
      if (!shape.empty()) shapes_[var.name()] = shape;
      if (IsParameter(var)) parameters_.insert(var.name());
    }
    for (const pb::OpDesc& op : block.ops()) Trace(op);
  }

  std::map<std::string, ParameterAxes> Axes() {
    std::map<std::string, ParameterAxes> axes;
    for (const std::string& name : parameters_) {
      if (products_.contains(name)) axes[name].rows = RowsOf(products_[name]);
      axes[name].columns = names_[Root(name)];
    }
    return axes;
  }

 private:
  struct Product {
    std::string left;
    std::string out;
  };

  // A layer may also have a matrix for each feature, and add their products up.
  Names RowsOf(const Product& product) {
    Names rows = names_[Root(product.left)];
    const std::string source = absl::StrJoin(sources_[product.left], "+");
    if (!rows.empty() || source == kMixed || !added_to_others_.contains(product.out)) return rows;
    for (int64_t i = 0; i < Width(product.left); ++i) rows.push_back(Cat(source, ":", i));
    return rows;
  }

  void Trace(const pb::OpDesc& op) {
    const Names outputs = OutputNames(op);
    if (outputs.empty()) return;
    if (op.type() == "feed") {
      TraceFeed(outputs[0]);
      return;
    }
    const Names inputs = InputNames(op);
    for (const std::string& output : outputs) {
      for (const std::string& input : inputs) AddSources(sources_[input], sources_[output]);
    }
    if (op.type() == "concat") {
      TraceConcat(op, outputs[0]);
    } else if (op.type() == "pairwise_dots") {
      TraceDots(inputs[0], AttrOr(op, "fields", 1), outputs[0]);
    } else if (op.type() == "matmul_v2" && !AttrOr(op, "trans_x", false) &&
               !AttrOr(op, "trans_y", false)) {
      const std::string right = Arguments(op, "Y")[0];
      if (shapes_[right].size() == 2)
        products_.emplace(right, Product{Arguments(op, "X")[0], outputs[0]});
      Unite(right, outputs[0]);
    } else if (WorksByColumn(op.type())) {
      for (const std::string& output : outputs) {
        for (const std::string& input : inputs) Unite(input, output);
      }
    }
    if (op.type() != "sum" && op.type() != "elementwise_add") return;
    for (const std::string& input : inputs) {
      if (sources_[input] != sources_[outputs[0]]) added_to_others_.insert(input);
    }
  }

  void TraceFeed(const std::string& feed) {
    const std::string folded = FoldCase(feed);
    sources_[feed] = {kMixed};
    for (const pb::SparseColumn& feature : data_.sparse()) {
      if (folded == SparseFeed(feature.name()) || folded == ValuesFeed(feature.name()))
        sources_[feed] = {feature.name()};
    }
    Names names;
    for (const pb::DenseColumn& feature : data_.dense()) {
      if (feed != kDenseFeed && folded != DenseFeed(feature.name())) continue;
      if (feed != kDenseFeed) sources_[feed] = {folded};
      for (int i = 0; i < WidthOf(feature); ++i)
        names.push_back(Cat(DenseFeed(feature.name()), ":", i));
    }
    Name(feed, std::move(names));
  }

  void TraceConcat(const pb::OpDesc& op, const std::string& out) {
    const int axis = AttrOr(op, "axis", 0);
    if (axis != -1 && axis != std::ssize(shapes_[out]) - 1) return;
    Names names;
    std::map<std::string, int> times;
    for (const std::string& piece : Arguments(op, "X")) {
      const Names& own = names_[Root(piece)];
      names.insert(names.end(), own.begin(), own.end());
      if (!own.empty()) continue;
      const std::string source = absl::StrJoin(sources_[piece], "+");
      const int time = times[source]++;
      for (int64_t i = 0; i < Width(piece); ++i) names.push_back(Cat(source, "#", time, ":", i));
    }
    Name(out, std::move(names));
  }

  void TraceDots(const std::string& x, int fields, const std::string& out) {
    const Names columns = names_[Root(x)];
    if (columns.empty()) return;
    const size_t dim = columns.size() / fields;
    Names names;
    for (int later = 1; later < fields; ++later) {
      for (int earlier = 0; earlier < later; ++earlier) {
        const auto [a, b] = std::minmax(columns[later * dim], columns[earlier * dim]);
        names.push_back(Cat(a, "*", b));
      }
    }
    Name(out, std::move(names));
  }

  // A value is known by its features only while they share their rows, as a history and its query
  // do.
  void AddSources(const std::set<std::string>& from, std::set<std::string>& to) const {
    to.insert(from.begin(), from.end());
    std::set<std::string> spaces;
    for (const std::string& name : to) {
      const int sparse = FindSparse(data_, name);
      spaces.insert(sparse < 0 ? name : KeySpaceOf(data_.sparse(sparse)));
    }
    if (spaces.size() > 1) to = {kMixed};
  }

  int64_t Width(const std::string& var) { return shapes_[var].empty() ? 0 : shapes_[var].back(); }

  void Name(const std::string& var, Names names) {
    if (std::ssize(names) == Width(var)) names_[Root(var)] = std::move(names);
  }

  std::string Root(std::string var) const {
    while (above_.contains(var)) var = above_.at(var);
    return var;
  }

  void Unite(const std::string& a, const std::string& b) {
    const std::string kept = Root(a);
    const std::string joined = Root(b);
    if (kept == joined || Width(a) != Width(b)) return;
    above_[joined] = kept;
    if (names_[kept].empty()) names_[kept] = names_[joined];
  }

  static constexpr const char* kMixed = "";

  const pb::DataConfig& data_;
  std::map<std::string, Shape> shapes_;
  std::set<std::string> parameters_;
  std::map<std::string, std::set<std::string>> sources_;  // The features behind a variable.
  std::map<std::string, std::string> above_;              // Towards the root of a variable's set.
  std::map<std::string, Names> names_;                    // By root.
  std::map<std::string, Product> products_;               // By the right side.
  std::set<std::string> added_to_others_;
};

}  // namespace

std::map<std::string, ParameterAxes> NameAxes(const pb::ProgramDesc& program,
                                              const pb::DataConfig& data) {
  return Tracer(program.blocks(0), data).Axes();
}

}  // namespace oarlock
