#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "framework/program.h"

namespace oarlock {

// What each column of a block's variables is made from, and where columns meet labels. A column
// stays the same node when it is moved, or passed through a function of that column alone. A
// parameter, or a variable that is no narrow matrix, is one node.
class ColumnGraph {
 public:
  using Nodes = std::vector<size_t>;
  using LabelSet = std::set<size_t>;  // Positions in data.label.

  // An op combines a column that the model computed with one that was made from labels.
  struct Meeting {
    size_t score = 0;
    size_t result = 0;
    LabelSet labels;
    bool is_loss = false;       // Another op may be a mask, or part of a loss that is spelled out.
    bool follows_loss = false;  // `score` is made from a loss's result.
  };

  // The block must have passed CheckProgram.
  ColumnGraph(const pb::BlockDesc& block, const Names& labels);

  Nodes ColumnsOf(const std::string& name) const;
  // In order, and with `nodes` themselves.
  Nodes Ancestors(Nodes nodes) const;
  const std::vector<Meeting>& meetings() const { return meetings_; }
  const LabelSet& labels_read() const { return labels_read_; }

 private:
  struct Node {
    Nodes parents;
    LabelSet labels;        // That it is made from.
    bool is_score = false;  // It is made from a feature or a parameter.
    bool follows_loss = false;
  };

  size_t Add(Nodes parents);
  size_t AddSource();
  Nodes OfFeed(const std::string& feed, const Names& labels);
  // The columns that `op` passes on, side by side.
  Nodes Moved(const pb::OpDesc& op) const;
  // For an op that makes each column from the same column of its inputs.
  Nodes Combined(const pb::OpDesc& op, size_t width);
  void NoteMeeting(const std::string& type, size_t result);
  void Trace(const pb::OpDesc& op);

  std::vector<Node> nodes_;
  std::map<std::string, size_t> widths_;  // 0 for a variable that is one node.
  std::map<std::string, Nodes> columns_;
  std::vector<Meeting> meetings_;
  LabelSet labels_read_;
};

}  // namespace oarlock
