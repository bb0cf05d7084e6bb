#include "framework/runner.h"

#include <algorithm>

#include "framework/blocks.h"
#include "framework/var_index.h"

namespace oarlock {
namespace {

using NameSet = std::set<std::string>;

void DropFeedsAndFetches(pb::BlockDesc& block) {
  auto& ops = *block.mutable_ops();
  const auto is_mark = [](const pb::OpDesc& op) {
    return op.type() == "feed" || op.type() == "fetch";
  };
  ops.erase(std::remove_if(ops.begin(), ops.end(), is_mark), ops.end());
}

NameSet WrittenPersistables(const pb::ProgramDesc& program) {
  NameSet written;
  for (const pb::OpDesc& op : program.blocks(0).ops()) {
    for (const std::string& name : UsesOf(program, op).writes) written.insert(name);
  }
  NameSet persistable;
  for (const pb::VarDesc& var : program.blocks(0).vars()) {
    if (var.persistable() && written.contains(var.name())) persistable.insert(var.name());
  }
  return persistable;
}

// Those of `given` whose values the program may see.
StatusOr<Names> FindInputs(const pb::ProgramDesc& program, NameSet given) {
  const pb::BlockDesc& block = program.blocks(0);
  Names inputs;
  for (const pb::OpDesc& op : block.ops()) {
    const Uses uses = UsesOf(program, op);
    for (const std::string& name : uses.reads) {
      if (given.erase(name) > 0) inputs.push_back(name);
    }
    for (const std::string& name : uses.writes) {
      if (given.erase(name) == 0) continue;
      const pb::VarDesc* var = FindVar(block, name);
      if (!ChildBlocks(op).empty()) {
        inputs.push_back(name);  // The child block may not run.
      } else if (var != nullptr && !var->persistable()) {
        return Mistake(Quote(name), " cannot be fed, as ", Escape(op.type()), " computes it");
      }
    }
  }
  return inputs;
}

Status CheckFed(const HostTensor& value, const Tensor& declared) {
  OARLOCK_TRY(value.Check());
  if (value.kind != declared.kind) {
    return Mistake("it must be ", NameOf(declared.kind), ", not ", NameOf(value.kind));
  }
  if (value.type != declared.type || !Agree(value.shape, declared.shape)) {
    return Mistake("it must be ", NameOf(declared.type), ToString(declared.shape), ", not ",
                   NameOf(value.type), ToString(value.shape));
  }
  if (value.lod.size() >= declared.lod.size()) return OkStatus();
  return Mistake("it must have LoD level ", declared.lod.size(), ", not ", value.lod.size());
}

}  // namespace

StatusOr<std::unique_ptr<Runner>> Runner::Create(const OpRegistry& registry,
                                                 const pb::ProgramDesc& program,
                                                 const std::set<std::string>& given,
                                                 const Names& fetches, uint64_t seed,
                                                 Device* device) {
  OARLOCK_TRY(CheckStructure(program));
  OARLOCK_TRY(CheckNesting(program));
  std::unique_ptr<Runner> runner(new Runner(device));
  pb::ProgramDesc own = program;
  DropFeedsAndFetches(*own.mutable_blocks(0));
  runner->outputs_ = fetches;
  std::ranges::copy(WrittenPersistables(own), std::back_inserter(runner->outputs_));
  OARLOCK_ASSIGN(own, Prune(own, runner->outputs_));
  SeedRandomOps(seed, own);
  OARLOCK_ASSIGN(runner->inputs_, FindInputs(own, given));
  pb::BlockDesc& block = *own.mutable_blocks(0);
  const VarIndex vars(own);
  int32_t column = 0;
  for (const std::string& name : runner->inputs_) {
    const pb::VarDesc* var = vars.FindIn(0, name);
    if (var == nullptr) return Mistake("there is no variable ", Quote(name));
    OARLOCK_ASSIGN(runner->declared_.emplace_back(), Describe(*var));
    AppendFeedOp(name, column++, block);
  }
  OARLOCK_ASSIGN(runner->executor_, Executor::Compile(registry, own, &runner->scope_, device));
  return runner;
}

StatusOr<std::vector<HostTensor>> Runner::Run(std::span<const HostTensor* const> values,
                                              const StillWanted& wanted) {
  if (values.size() != inputs_.size()) {
    return Mistake("the program needs ", Count(std::ssize(inputs_), "value"), ", not ",
                   values.size());
  }
  fed_.Reset();
  for (size_t i = 0; i < values.size(); ++i) {
    OARLOCK_TRY(Annotate(CheckFed(*values[i], declared_[i]), "variable " + Quote(inputs_[i])));
    OARLOCK_ASSIGN(executor_->feed(i), values[i]->Send(*device_, fed_));
  }
  const Status status = executor_->Run(scratch_, wanted);
  // This waits for the kernels, so that none leaves its error to a later run.
  const Status queued = device_->Download(nullptr, nullptr, 0);
  OARLOCK_TRY(queued.ok() ? status : queued);
  std::vector<HostTensor> results;
  size_t room_bytes = std::min(device_->capacity(), CpuDevice().capacity());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    OARLOCK_ASSIGN(results.emplace_back(),
                   HostTensor::Receive(*device_, executor_->fetch(i), room_bytes));
  }
  return results;
}

}  // namespace oarlock
