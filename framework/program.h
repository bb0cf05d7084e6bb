// Reading and building programs. A program is its protobuf message; nothing is kept beside it.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "framework/op.h"
#include "proto/program.pb.h"

namespace oarlock {

using Names = std::vector<std::string>;
using Slots = std::map<std::string, Names>;
using Attrs = std::map<std::string, Attribute>;

// Stands for an argument that is left out of a repeated output slot.
inline constexpr std::string_view kEmptyName = "@EMPTY@";

// A program of one empty block.
pb::ProgramDesc NewProgram();

// Null if the block has no such variable.
const pb::VarDesc* FindVar(const pb::BlockDesc& block, std::string_view name);
// The variable's type and shape, with no memory.
StatusOr<Tensor> Describe(const pb::VarDesc& var);
pb::VarDesc MakeVar(std::string_view name, const Tensor& like);

pb::OpDesc MakeOp(std::string_view type, const Slots& inputs, const Slots& outputs,
                  const Attrs& attrs = {});
// The arguments of one input or output slot; none if the op lacks it.
Names Arguments(const pb::OpDesc& op, std::string_view slot);
Names InputNames(const pb::OpDesc& op);
Names OutputNames(const pb::OpDesc& op);

std::optional<Attribute> FindAttr(const pb::OpDesc& op, std::string_view name);
template <typename T>
T AttrOr(const pb::OpDesc& op, std::string_view name, const T& fallback) {
  const std::optional<Attribute> value = FindAttr(op, name);
  return value && std::holds_alternative<T>(*value) ? std::get<T>(*value) : fallback;
}

// Checks `op` against its schema, fills in default attributes, and has `resolve` find each tensor.
using Resolver = std::function<StatusOr<Tensor*>(const std::string& name, bool is_output)>;
StatusOr<OpContext> BindOp(const OpRegistry& registry, const pb::OpDesc& op,
                           const Resolver& resolve);

// Checks `op`, infers its outputs, declares those that are new, and appends it. An error names the
// op and leaves the block as it was.
Status AppendOp(const OpRegistry& registry, const pb::OpDesc& op, pb::BlockDesc& block);

// The variables that feed ops write, and that fetch ops read, in program order.
Names FeedNames(const pb::BlockDesc& block);
Names FetchNames(const pb::BlockDesc& block);
void AppendFeed(std::string_view name, const Tensor& like, pb::BlockDesc& block);
void AppendFetch(std::string_view name, pb::BlockDesc& block);

// The program with only what `targets` depend on, and with them as its fetches.
StatusOr<pb::ProgramDesc> Prune(const pb::ProgramDesc& program, const Names& targets);
void RemoveUnusedVars(pb::BlockDesc& block);

// One line for each variable and op.
std::string ToText(const pb::ProgramDesc& program);

}  // namespace oarlock
