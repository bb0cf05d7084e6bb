// A column of the prediction is trained on a label if some op, such as a loss, pairs what each of
// the two was made from. Where no op shows that, the order in which the program names its labels
// counts.
#include "engine/label_check.h"

#include <algorithm>
#include <set>

#include <absl/strings/str_join.h>

#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

// Numbers the columns of the first block's variables. A column keeps its number when it is moved,
// or passed through a function of that column alone.
class ColumnTracer {
 public:
  ColumnTracer(const pb::BlockDesc& block, Names labels)
      : labels_(std::move(labels)), next_(std::ssize(labels_)) {
    for (const pb::VarDesc& var : block.vars()) {
      const Shape shape = Describe(var).value_or(Tensor()).shape;
      // A prediction has at most one column for each label, but may be cut from a wider layer.
      constexpr int64_t kMostTraced = 1024;
      const bool is_traced = !shape.empty() && shape.size() <= 2 && !var.persistable() &&
                             Product(shape, 1) > 0 && Product(shape, 1) <= kMostTraced;
      widths_[var.name()] = is_traced ? Product(shape, 1) : 0;
    }
    for (const pb::OpDesc& op : block.ops()) Trace(op);
  }

  // For each column of `name`, the positions of the labels that it meets.
  std::vector<std::set<int64_t>> LabelsOf(const std::string& name) {
    std::vector<std::set<int64_t>> labels;
    for (const int64_t column : columns_[name]) labels.push_back(met_[column]);
    return labels;
  }
  // The positions of the labels, in the order in which the program takes them.
  const std::vector<int64_t>& named() const { return named_; }

 private:
  using Columns = std::vector<int64_t>;

  void Trace(const pb::OpDesc& op) {
    if (op.type() == "fetch") return;
    const Names inputs = InputNames(op);
    const Names outputs = OutputNames(op);
    Columns moved = op.type() == "feed" ? OfFeed(outputs[0]) : Moved(op, inputs);
    static const std::set<std::string> unpaired = {"concat", "matmul_v2", "mul"};
    if (inputs.size() == 2 && !unpaired.contains(op.type()))
      Pair(columns_[inputs[0]], columns_[inputs[1]]);
    size_t taken = 0;
    for (const std::string& name : outputs) {
      const size_t width = widths_[name];
      const bool is_moved =
          op.type() == "split" ? taken + width <= moved.size() : width == moved.size();
      Columns& columns = columns_[name] = Columns(width);
      for (int64_t& column : columns) column = is_moved ? moved[taken++] : next_++;
      if (op.type() != "split") moved.clear();
    }
  }

  Columns OfFeed(const std::string& feed) {
    Columns columns;
    for (int64_t i = 0; i < std::ssize(labels_); ++i) {
      if (feed != kLabelFeed && FoldCase(feed) != LabelFeed(labels_[i])) continue;
      columns.push_back(i);
      if (std::ranges::count(named_, i) == 0) named_.push_back(i);
    }
    return columns;
  }

  // The columns that `op` passes on, side by side.
  Columns Moved(const pb::OpDesc& op, const Names& inputs) {
    Columns columns;
    if (op.type() != "concat" && inputs.size() != 1) return columns;
    for (const std::string& name : inputs) {
      if (columns_[name].empty()) return {};
      std::ranges::copy(columns_[name], std::back_inserter(columns));
    }
    if (op.type() != "select_columns") return columns;
    Columns selected;
    for (const int32_t i : AttrOr(op, "columns", std::vector<int32_t>())) {
      if (i >= 0 && i < std::ssize(columns)) selected.push_back(columns[i]);
    }
    return selected;
  }

  void Pair(const Columns& a, const Columns& b) {
    for (size_t i = 0; i < a.size() && a.size() == b.size(); ++i) {
      const auto [label, other] = std::minmax(a[i], b[i]);
      if (label < std::ssize(labels_)) met_[other].insert(label);
    }
  }

  Names labels_;
  std::map<std::string, size_t> widths_;
  std::map<std::string, Columns> columns_;
  std::map<int64_t, std::set<int64_t>> met_;  // By column.
  std::vector<int64_t> named_;
  int64_t next_;  // The number for a new column. A label's is its position.
};

Status CheckReadsNoTarget(const pb::ProgramDesc& program) {
  OARLOCK_ASSIGN(const pb::ProgramDesc part, Prune(program, {std::string(kPredictionFetch)}));
  for (const std::string& feed : FeedNames(part.blocks(0))) {
    if (feed != kLabelFeed && feed != kWeightFeed && !FoldCase(feed).starts_with(LabelFeed("")))
      continue;
    return Mistake("'prediction' depends on the input ", Quote(feed),
                   ", which is not known when the model is served; use it only in the loss");
  }
  return OkStatus();
}

}  // namespace

Status CheckPredictedLabels(const pb::ProgramDesc& program, const pb::DataConfig& data) {
  OARLOCK_TRY(CheckReadsNoTarget(program));
  const Names labels = LabelNames(data);
  ColumnTracer tracer(program.blocks(0), labels);
  std::vector<std::set<int64_t>> met = tracer.LabelsOf(std::string(kPredictionFetch));
  if (met.size() > labels.size()) return OkStatus();  // Planning the model refuses it.
  if (std::ranges::all_of(met, [](const auto& each) { return each.empty(); })) {
    for (size_t i = 0; i < std::min(met.size(), tracer.named().size()); ++i)
      met[i] = {tracer.named()[i]};
  }
  for (int64_t i = 0; i < std::ssize(met); ++i) {
    if (met[i].empty() || met[i].contains(i)) continue;
    return Mistake("column ", i + 1, " of 'prediction' is for the label ",
                   Quote(labels[*met[i].begin()]), ", but would be evaluated and served as ",
                   Quote(labels[i]), ", since data.label is [", Escape(absl::StrJoin(labels, ", ")),
                   "]. Name the labels in one order in data.label, the model and its prediction");
  }
  return OkStatus();
}

}  // namespace oarlock
