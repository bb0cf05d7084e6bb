// A stored program with its weights, while passes rewrite it for serving.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "framework/host_tensor.h"
#include "framework/program.h"
#include "framework/var_index.h"

namespace oarlock {

// Parameters by name. The values never change, so any number of predictors may share them.
using Weights = std::map<std::string, std::shared_ptr<const HostTensor>>;

// One thread at a time may use it. After a failure, the program may be half rewritten.
struct Analysis {
  const OpRegistry& registry;
  pb::ProgramDesc program;
  // A pass may add weights, and changes none. A persistable variable that is not here is a table.
  Weights weights;
  // For the variables whose memory is shared, their buffer's number.
  std::map<std::string, int> buffers;
  // Of `program`, while Rebuild runs. Otherwise null.
  const VarIndex* index = nullptr;

  pb::BlockDesc& block() { return *program.mutable_blocks(0); }
  // `wish`, or a name like it that no variable has.
  std::string FreshName(const std::string& wish) const;
  // Declares a parameter with a name like `wish`, and returns that name.
  std::string AddWeight(const std::string& wish, HostTensor value);

  // Empties the first block's ops, and has `rewrite` append what stands for each, in order, through
  // Append. The kinds and shapes of computed variables are inferred anew. So `rewrite` finds those
  // of its op's inputs, and must not rely on those of its outputs.
  Status Rebuild(const std::function<Status(const pb::OpDesc&)>& rewrite);
  Status Append(const pb::OpDesc& op);
  // Of a variable of the first block, as it is declared now.
  StatusOr<Tensor> Like(const std::string& name) const;
};

}  // namespace oarlock
