#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "framework/program.h"

namespace oarlock {

// A block as a data-flow graph, for passes that match a pattern and rewrite it.
class Graph {
 public:
  using Node = const pb::OpDesc*;

  // `block` must outlive the graph.
  explicit Graph(const pb::BlockDesc& block);

  const pb::BlockDesc& block() const { return block_; }

  // Nothing outside the block sees it, and gradients flow through it.
  bool IsTemporary(const std::string& name) const;
  // A stored variable that no op of the block writes, so any op may read it.
  bool IsStored(const std::string& name) const;
  // The op of `type` that makes `name` for one reader alone; null if there is none. Such an op can
  // be folded into its reader.
  Node PrivateWriter(const std::string& name, std::string_view type) const;
  // The op of `type` that alone reads `name`; null if there is none.
  Node OnlyReader(const std::string& name, std::string_view type) const;
  const std::vector<Node>& Readers(const std::string& name) { return readers_[name]; }
  bool IsBefore(Node a, Node b) const { return position_.at(a) < position_.at(b); }
  // The shape that `name` was declared with; empty if it is no tensor.
  Shape ShapeOf(const std::string& name) const;
  bool HasSequences(const std::string& name) const;

  // An op that is replaced already, or that uses a variable with more than one value.
  bool IsTaken(Node node) const { return dropped_.contains(node) || pinned_.contains(node); }

  // Puts `fused` where the last of `nodes` stands, and drops them all. Returns false, and changes
  // nothing, if one of them is taken, or another op needs one of their results before that place.
  bool Replace(const std::vector<Node>& nodes, pb::OpDesc fused);

  // These two check nothing. The caller sees to it that every value is still written before it is
  // read, and that `node` is not taken.
  void InsertBefore(Node node, pb::OpDesc op) { insertions_[node].push_back(std::move(op)); }
  void Drop(Node node) { dropped_.insert(node); }

  // For a variable that a replacement writes.
  void Declare(const std::string& name, const Shape& shape) {
    new_vars_.push_back(MakeVar(name, {.shape = shape}));
  }

  // The block with the replacements made.
  pb::BlockDesc Rewritten() const;

 private:
  const pb::VarDesc* Var(const std::string& name) const;

  const pb::BlockDesc& block_;
  std::map<std::string_view, const pb::VarDesc*> vars_;
  std::map<Node, int> position_;
  std::map<std::string, std::vector<Node>> writers_;
  std::map<std::string, std::vector<Node>> readers_;
  std::vector<pb::VarDesc> new_vars_;
  std::set<Node> pinned_;
  std::set<Node> dropped_;
  std::map<Node, pb::OpDesc> replacements_;
  std::map<Node, std::vector<pb::OpDesc>> insertions_;
};

}  // namespace oarlock
