#include "framework/graph.h"

#include <algorithm>

namespace oarlock {
namespace {

Graph::Node Only(const std::map<std::string, std::vector<Graph::Node>>& nodes,
                 const std::string& name) {
  const auto found = nodes.find(name);
  return found != nodes.end() && found->second.size() == 1 ? found->second[0] : nullptr;
}

}  // namespace

Graph::Graph(const pb::BlockDesc& block) : block_(block) {
  for (const pb::VarDesc& var : block.vars()) vars_[var.name()] = &var;
  for (int i = 0; i < block.ops_size(); ++i) {
    const pb::OpDesc& op = block.ops(i);
    position_[&op] = i;
    for (const std::string& name : InputNames(op)) readers_[name].push_back(&op);
    for (const std::string& name : OutputNames(op)) writers_[name].push_back(&op);
  }
  for (const auto& [name, writers] : writers_) {
    const std::vector<Node>& readers = readers_[name];
    if (writers.size() == 1 && (readers.empty() || IsBefore(writers[0], readers[0]))) continue;
    pinned_.insert(writers.begin(), writers.end());
    pinned_.insert(readers.begin(), readers.end());
  }
}

const pb::VarDesc* Graph::Var(const std::string& name) const {
  const auto found = vars_.find(name);
  return found == vars_.end() ? nullptr : found->second;
}

bool Graph::IsTemporary(const std::string& name) const {
  const pb::VarDesc* var = Var(name);
  return var != nullptr && !var->persistable() && !var->stop_gradient();
}

bool Graph::IsStored(const std::string& name) const {
  const pb::VarDesc* var = Var(name);
  return var != nullptr && var->persistable() && !writers_.contains(name);
}

Graph::Node Graph::PrivateWriter(const std::string& name, std::string_view type) const {
  Node writer = Only(writers_, name);
  const bool is_private = IsTemporary(name) && Only(readers_, name) != nullptr;
  return writer != nullptr && writer->type() == type && is_private ? writer : nullptr;
}

Graph::Node Graph::OnlyReader(const std::string& name, std::string_view type) const {
  Node writer = Only(writers_, name);
  if (writer == nullptr || PrivateWriter(name, writer->type()) == nullptr) return nullptr;
  Node reader = Only(readers_, name);
  return reader->type() == type ? reader : nullptr;
}

Shape Graph::ShapeOf(const std::string& name) const {
  const pb::VarDesc* var = Var(name);
  return var == nullptr ? Shape() : Describe(*var).value_or(Tensor()).shape;
}

bool Graph::HasSequences(const std::string& name) const {
  const pb::VarDesc* var = Var(name);
  return var != nullptr && !Describe(*var).value_or(Tensor()).lod.empty();
}

bool Graph::Replace(const std::vector<Node>& nodes, pb::OpDesc fused) {
  if (std::ranges::any_of(nodes, [&](Node node) { return IsTaken(node); })) return false;
  Node last = *std::ranges::max_element(nodes, {}, [&](Node node) { return position_[node]; });
  for (const std::string& name : OutputNames(fused)) {
    for (Node reader : readers_[name]) {
      if (position_[reader] <= position_[last]) return false;
    }
  }

  dropped_.insert(nodes.begin(), nodes.end());
  replacements_[last] = std::move(fused);
  return true;
}

pb::BlockDesc Graph::Rewritten() const {
  pb::BlockDesc block = block_;
  block.clear_ops();
  block.mutable_vars()->Add(new_vars_.begin(), new_vars_.end());
  for (const pb::OpDesc& op : block_.ops()) {
    if (const auto inserted = insertions_.find(&op); inserted != insertions_.end())
      block.mutable_ops()->Add(inserted->second.begin(), inserted->second.end());
    if (const auto fused = replacements_.find(&op); fused != replacements_.end()) {
      *block.add_ops() = fused->second;
    } else if (!dropped_.contains(&op)) {
      *block.add_ops() = op;
    }
  }
  RemoveUnusedVars(block);
  return block;
}

}  // namespace oarlock
