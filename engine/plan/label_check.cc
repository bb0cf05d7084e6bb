// A column of the prediction is for the label whose loss is made from the most of what sets that
// column apart from the others. Where that leaves a choice, the program is refused: no order is
// guessed.
#include "engine/plan/label_check.h"

#include <algorithm>
#include <set>

#include <absl/strings/str_join.h>

#include "engine/plan/column_graph.h"
#include "models/conventions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Nodes = ColumnGraph::Nodes;
using LabelSet = ColumnGraph::LabelSet;

Nodes Common(const Nodes& a, const Nodes& b) {
  Nodes common;
  std::ranges::set_intersection(a, b, std::back_inserter(common));
  return common;
}

// For each label that the program trains on, the columns that are compared with it. There are none
// for a label that is used in a way that the graph does not show.
std::map<size_t, Nodes> ScoresByLabel(const ColumnGraph& graph) {
  Nodes loss_scores;
  for (const ColumnGraph::Meeting& meeting : graph.meetings()) {
    if (meeting.is_loss) loss_scores.push_back(meeting.score);
  }
  const Nodes before_losses = graph.Ancestors(loss_scores);
  std::map<size_t, Nodes> scores;
  LabelSet unexplained = graph.labels_read();
  for (const ColumnGraph::Meeting& meeting : graph.meetings()) {
    // A label that is applied to a loss's score, or to its result, is a mask or a weight.
    const bool is_mask =
        !meeting.is_loss &&
        (meeting.follows_loss || std::ranges::binary_search(before_losses, meeting.result));
    for (const size_t label : meeting.labels) {
      unexplained.erase(label);
      if (!is_mask) scores[label].push_back(meeting.score);
    }
  }
  for (const size_t label : unexplained) scores[label] = {};
  return scores;
}

// For each of `columns`, the labels that it may be for.
std::vector<LabelSet> Candidates(const ColumnGraph& graph, const Nodes& columns) {
  std::map<size_t, Nodes> trained = ScoresByLabel(graph);
  for (auto& [label, nodes] : trained) nodes = graph.Ancestors(nodes);
  Nodes shared = columns.size() > 1 ? graph.Ancestors({columns[0]}) : Nodes();
  for (const size_t column : columns) shared = Common(shared, graph.Ancestors({column}));

  std::vector<LabelSet> candidates;
  for (const size_t column : columns) {
    Nodes own;
    std::ranges::set_difference(graph.Ancestors({column}), shared, std::back_inserter(own));
    std::map<size_t, Nodes> parts;
    for (const auto& [label, nodes] : trained) parts[label] = Common(own, nodes);
    LabelSet& labels = candidates.emplace_back();
    for (const auto& part : parts) {
      const auto has_more = [&](const auto& other) {
        return other.second.size() > part.second.size() &&
               std::ranges::includes(other.second, part.second);
      };
      if (trained[part.first].empty() || std::ranges::none_of(parts, has_more))
        labels.insert(part.first);
    }
  }
  return candidates;
}

// Drops the labels that are another column's only choice, and in their right place there.
void DropTaken(std::vector<LabelSet>& candidates) {
  for (bool has_dropped = true; std::exchange(has_dropped, false);) {
    for (size_t taken = 0; taken < candidates.size(); ++taken) {
      if (candidates[taken] != LabelSet{taken}) continue;
      for (LabelSet& labels : candidates)
        has_dropped |= labels.size() > 1 && labels.erase(taken) > 0;
    }
  }
}

// Where a column could belong to several labels, a loss on that column itself decides.
void PreferOwnLosses(const ColumnGraph& graph, const Nodes& columns,
                     std::vector<LabelSet>& candidates) {
  for (size_t i = 0; i < columns.size(); ++i) {
    LabelSet own;
    for (const ColumnGraph::Meeting& meeting : graph.meetings()) {
      if (meeting.is_loss && meeting.score == columns[i])
        own.insert(meeting.labels.begin(), meeting.labels.end());
    }
    if (candidates[i].size() > 1 && !own.empty())
      candidates[i] = own.contains(i) ? LabelSet{i} : own;
  }
}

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
  if (labels.size() == 1) return OkStatus();
  const ColumnGraph graph(program.blocks(0), labels);
  const Nodes columns = graph.ColumnsOf(std::string(kPredictionFetch));
  if (columns.size() > labels.size()) return OkStatus();  // Planning the model refuses it.
  std::vector<LabelSet> candidates = Candidates(graph, columns);
  DropTaken(candidates);
  PreferOwnLosses(graph, columns, candidates);
  DropTaken(candidates);
  for (size_t i = 0; i < columns.size(); ++i) {
    if (candidates[i].empty() || candidates[i].contains(i)) continue;
    return Mistake("column ", i + 1, " of 'prediction' is for the label ",
                   Quote(labels[*candidates[i].begin()]), ", but would be evaluated and served as ",
                   Quote(labels[i]), ", since data.label is [", Escape(absl::StrJoin(labels, ", ")),
                   "]. Name the labels in one order in data.label, the model and its prediction");
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    if (candidates[i].size() <= 1) continue;
    return Mistake("the loss does not show which label column ", i + 1,
                   " of 'prediction' is for. It would be served as ", Quote(labels[i]),
                   ". If that is right, say so by adding to the loss a term such as 0 * ",
                   "squared_error(column, label), with that column and that label");
  }
  return OkStatus();
}

}  // namespace oarlock
