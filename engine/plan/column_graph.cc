#include "engine/plan/column_graph.h"

#include <algorithm>

#include "models/conventions.h"

namespace oarlock {
namespace {

bool IsLossOp(const std::string& type) {
  return type == "sigmoid_cross_entropy_with_logits" || type == "log_loss";
}

bool IsByColumn(const std::string& type) {
  return type.starts_with("elementwise_") || IsLossOp(type) || type == "sum" || type == "dropout" ||
         type == "batch_norm";
}

}  // namespace

ColumnGraph::ColumnGraph(const pb::BlockDesc& block, const Names& labels) {
  for (const pb::VarDesc& var : block.vars()) {
    const Shape shape = Describe(var).value_or(Tensor()).shape;
    // A prediction has at most one column for each label, but may be cut from a wider layer.
    constexpr int64_t kMostTraced = 1024;
    const bool is_traced = !shape.empty() && shape.size() <= 2 && !var.persistable() &&
                           Product(shape, 1) > 0 && Product(shape, 1) <= kMostTraced;
    widths_[var.name()] = is_traced ? Product(shape, 1) : 0;
    if (var.persistable()) columns_[var.name()] = {AddSource()};
  }
  for (const pb::OpDesc& op : block.ops()) {
    if (op.type() == "feed") {
      const std::string feed = OutputNames(op)[0];
      columns_[feed] = OfFeed(feed, labels);
    } else if (op.type() != "fetch") {
      Trace(op);
    }
  }
}

ColumnGraph::Nodes ColumnGraph::ColumnsOf(const std::string& name) const {
  const auto found = columns_.find(name);
  return found == columns_.end() ? Nodes() : found->second;
}

ColumnGraph::Nodes ColumnGraph::Ancestors(Nodes nodes) const {
  std::set<size_t> seen;
  while (!nodes.empty()) {
    const size_t node = nodes.back();
    nodes.pop_back();
    if (seen.insert(node).second)
      std::ranges::copy(nodes_[node].parents, std::back_inserter(nodes));
  }
  return {seen.begin(), seen.end()};
}

size_t ColumnGraph::Add(Nodes parents) {
  Node node{.parents = std::move(parents)};
  for (const size_t parent : node.parents) {
    node.labels.insert(nodes_[parent].labels.begin(), nodes_[parent].labels.end());
    node.is_score |= nodes_[parent].is_score;
    node.follows_loss |= nodes_[parent].follows_loss;
  }
  nodes_.push_back(std::move(node));
  return nodes_.size() - 1;
}

size_t ColumnGraph::AddSource() {
  nodes_.push_back({.is_score = true});
  return nodes_.size() - 1;
}

ColumnGraph::Nodes ColumnGraph::OfFeed(const std::string& feed, const Names& labels) {
  Nodes columns;
  for (size_t i = 0; i < labels.size(); ++i) {
    if (feed != kLabelFeed && FoldCase(feed) != LabelFeed(labels[i])) continue;
    columns.push_back(Add({}));
    nodes_.back().labels = {i};
    labels_read_.insert(i);
  }
  while (columns.size() < std::max<size_t>(widths_[feed], 1))
    columns.push_back(feed == kWeightFeed ? Add({}) : AddSource());
  return columns;
}

ColumnGraph::Nodes ColumnGraph::Moved(const pb::OpDesc& op) const {
  const Names inputs = InputNames(op);
  Nodes columns;
  if (op.type() != "concat" && inputs.size() != 1) return columns;
  for (const std::string& name : inputs) {
    if (!widths_.contains(name) || widths_.at(name) == 0) return {};
    std::ranges::copy(ColumnsOf(name), std::back_inserter(columns));
  }
  if (op.type() != "select_columns") return columns;
  Nodes selected;
  for (const int32_t i : AttrOr(op, "columns", std::vector<int32_t>())) {
    if (i >= 0 && i < std::ssize(columns)) selected.push_back(columns[i]);
  }
  return selected;
}

ColumnGraph::Nodes ColumnGraph::Combined(const pb::OpDesc& op, size_t width) {
  Names names = InputNames(op);
  if (IsLossOp(op.type()) && names.size() == 2) {
    const Names label = Arguments(op, op.type() == "log_loss" ? "Labels" : "Label");
    if (label == Names{names[0]}) std::swap(names[0], names[1]);
  }
  std::vector<Nodes> inputs;
  for (const std::string& name : names) {
    Nodes& columns = inputs.emplace_back(ColumnsOf(name));
    if (columns.size() != width) columns = Nodes(width, Add(columns));
  }
  Nodes results;
  for (size_t i = 0; i < width; ++i) {
    Nodes parents;
    parents.reserve(inputs.size());
    for (const Nodes& columns : inputs) parents.push_back(columns[i]);
    results.push_back(Add(std::move(parents)));
    if (inputs.size() == 2) NoteMeeting(op.type(), results.back());
  }
  return results;
}

void ColumnGraph::NoteMeeting(const std::string& type, size_t result) {
  size_t score = nodes_[result].parents[0];
  size_t target = nodes_[result].parents[1];
  if (!IsLossOp(type)) {
    if (!nodes_[score].is_score) std::swap(score, target);
    if (!nodes_[score].is_score || nodes_[target].is_score) return;
  }
  if (nodes_[target].labels.empty()) return;
  const bool is_loss = IsLossOp(type) || type == "elementwise_sub";
  meetings_.push_back({score, result, nodes_[target].labels, is_loss, nodes_[score].follows_loss});
  nodes_[result].follows_loss |= is_loss;
}

void ColumnGraph::Trace(const pb::OpDesc& op) {
  Nodes all;
  for (const std::string& name : InputNames(op))
    std::ranges::copy(ColumnsOf(name), std::back_inserter(all));
  const size_t mixed = Add(std::move(all));
  const Nodes moved = Moved(op);
  size_t taken = 0;
  for (const std::string& name : OutputNames(op)) {
    const size_t width = std::max<size_t>(widths_[name], 1);
    const bool is_split = op.type() == "split";
    Nodes columns;
    if (is_split ? taken + width <= moved.size() : width == moved.size()) {
      while (columns.size() < width) columns.push_back(moved[taken + columns.size()]);
      if (is_split) taken += width;
    } else if (IsByColumn(op.type())) {
      columns = Combined(op, width);
    } else {
      while (columns.size() < width) columns.push_back(Add({mixed}));
    }
    columns_[name] = std::move(columns);
  }
}

}  // namespace oarlock
