// Reading and building programs. A program is its protobuf message; nothing is kept beside it.
//
// A function that changes a program in place keeps the address of every block, variable and op that
// it does not remove. A block is named by its position, which must exist.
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

// Programs.

// A program of one empty block.
pb::ProgramDesc NewProgram();
// Returns the new block's position.
StatusOr<int> AppendBlock(pb::ProgramDesc& program, int parent);
// The Paddle release whose op forms it uses, as major * 1,000,000 + minor * 1,000 + patch; or 0.
int64_t VersionOf(const pb::ProgramDesc& program);

// From untrusted bytes. The result is within framework/limits.h and has sound blocks, which every
// other function here relies on. Its ops are not checked, so unknown ones pass.
StatusOr<pb::ProgramDesc> ParseProgram(std::string_view bytes);
// The same check of blocks and variables, for a program that came another way.
Status CheckStructure(const pb::ProgramDesc& program);
// Also checks every op as AppendOp does, but for unknown attributes.
Status CheckProgram(const OpRegistry& registry, const pb::ProgramDesc& program);

// Variables.

// Null if the block has no such variable.
const pb::VarDesc* FindVar(const pb::BlockDesc& block, std::string_view name);
// Looks in the block, in the forward block of a gradient block, and then likewise in its parents.
const pb::VarDesc* FindVar(const pb::ProgramDesc& program, int block, std::string_view name);
// Whether it has an element type and a shape yet, or is of a kind that needs none.
bool IsDescribed(const pb::VarDesc& var);
// The variable's kind, type and shape, with no memory.
StatusOr<Tensor> Describe(const pb::VarDesc& var);
pb::VarDesc MakeVar(std::string_view name, const Tensor& like);
// Where is_parameter is not stated, as before Paddle 2.2, a persistable fp32 tensor is one.
bool IsParameter(const pb::VarDesc& var);

// Single ops.

pb::OpDesc MakeOp(std::string_view type, const Slots& inputs, const Slots& outputs,
                  const Attrs& attrs = {});
// The arguments of one input or output slot; none if the op lacks it.
Names Arguments(const pb::OpDesc& op, std::string_view slot);
void SetInput(pb::OpDesc& op, std::string_view slot, const Names& arguments);
void SetOutput(pb::OpDesc& op, std::string_view slot, const Names& arguments);
Names InputNames(const pb::OpDesc& op);
Names OutputNames(const pb::OpDesc& op);

pb::AttrType TypeOf(const Attribute& value);
// None if the op lacks it, or its type is not among Attribute's.
std::optional<Attribute> FindAttr(const pb::OpDesc& op, std::string_view name);
template <typename T>
T AttrOr(const pb::OpDesc& op, std::string_view name, const T& fallback) {
  const std::optional<Attribute> value = FindAttr(op, name);
  return value && std::holds_alternative<T>(*value) ? std::get<T>(*value) : fallback;
}
// Adds or replaces it.
pb::OpDesc::Attr& SetAttr(pb::OpDesc& op, std::string_view name, const Attribute& value);
// Refuses attributes that the schema lacks (but for Paddle's op_role and the like) or that have
// another type, and adds the missing ones with their defaults.
Status CompleteAttrs(const OpRegistry& registry, pb::OpDesc& op);

// Marks the ops that AppendBackward adds, as Paddle does.
inline constexpr std::string_view kRoleAttr = "op_role";
inline constexpr int32_t kBackwardRole = 1;
// False for the ops of a backward pass and of an optimizer.
bool IsForwardOp(const pb::OpDesc& op);

// Checks `op` against its schema, fills in default attributes, and has `resolve` find each tensor.
using Resolver =
    std::function<StatusOr<Tensor*>(const std::string& name, const SlotDef& slot, bool is_output)>;
StatusOr<OpContext> BindOp(const OpRegistry& registry, const pb::OpDesc& op,
                           const Resolver& resolve);

// Ops in blocks. An error names the op and leaves the program as it was.

// The variables that `op` would write in `block`, with the kinds and shapes that it gives them.
// There are none for feed and fetch, and for what a child block writes.
StatusOr<std::vector<pb::VarDesc>> InferOutputs(const OpRegistry& registry, const pb::OpDesc& op,
                                                const pb::ProgramDesc& program, int block);
// Checks `op`, infers its outputs, and appends it. It declares those that are new, describes those
// that are not described yet, and refuses a value that does not fit its variable. A control-flow
// op's child block must be complete: what it uses of outer blocks is added to the op's slots.
Status AppendOp(const OpRegistry& registry, const pb::OpDesc& op, pb::ProgramDesc& program,
                int block);
// For a program's only block.
Status AppendOp(const OpRegistry& registry, const pb::OpDesc& op, pb::BlockDesc& block);

// Feeds and fetches, which are ops of the first block.

// The variables that feed ops write, and that fetch ops read, in the order of their `col`.
Names FeedNames(const pb::BlockDesc& block);
Names FetchNames(const pb::BlockDesc& block);
// Declares the variable, unless the block has it.
void AppendFeed(std::string_view name, const Tensor& like, pb::BlockDesc& block);
// The same for a caller that has declared the variable, and counts the feeds itself.
void AppendFeedOp(std::string_view name, int32_t column, pb::BlockDesc& block);
void AppendFetch(std::string_view name, pb::BlockDesc& block);
// The holder is the variable that all feed ops read (kFeedMinibatch) or all fetch ops write
// (kFetchList). Declares it if there is none.
Status RenameHolder(VarKind kind, const std::string& name, pb::BlockDesc& block);

// Parts of programs. Blocks that no op runs any more are dropped, and the others renumbered.

// The program with only what `targets` depend on, and with them as its fetches.
StatusOr<pb::ProgramDesc> Prune(const pb::ProgramDesc& program, const Names& targets);
// Without backward and optimizer ops, and the variables that only they used.
StatusOr<pb::ProgramDesc> ForwardOnly(const pb::ProgramDesc& program);
// ForwardOnly, with is_test set on every op that has such an attribute.
StatusOr<pb::ProgramDesc> CloneForTest(const OpRegistry& registry, const pb::ProgramDesc& program);
void RemoveUnusedVars(pb::BlockDesc& block);

// Gives each random op whose `seed` is 0 one that depends on `seed` and its output's name alone.
void SeedRandomOps(uint64_t seed, pb::ProgramDesc& program);

// For people. Both take any program that ParseProgram gives.

// One line for each variable and op.
std::string ToText(const pb::ProgramDesc& program);
std::string ToGraphviz(const pb::ProgramDesc& program);

}  // namespace oarlock
