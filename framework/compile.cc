// The part of executor.h that turns a program into calls.
#include <algorithm>
#include <set>

#include "framework/blocks.h"
#include "framework/executor.h"
#include "framework/var_index.h"

namespace oarlock {

class Executor::Compiler {
 public:
  Compiler(const OpRegistry& registry, const pb::ProgramDesc& program, Scope& scope, Device* device,
           Executor& executor)
      : registry_(registry),
        program_(program),
        scope_(scope),
        device_(device),
        executor_(executor) {}

  Status Run(const std::map<std::string, int>& buffers) {
    for (const pb::BlockDesc& block : program_.blocks()) {
      executor_.blocks_.emplace_back(&executor_);
      for (const pb::VarDesc& var : block.vars()) variables_[&var].block = block.idx();
    }
    for (const std::string& name : FeedNames(program_.blocks(0))) {
      OARLOCK_ASSIGN(Variable * feed, Find(0, name));
      feed->is_given = feed->has_value = true;
      executor_.feeds_.push_back(feed->tensor);
    }
    OARLOCK_TRY(CompileBlock(0));
    executor_.fetch_names_ = FetchNames(program_.blocks(0));
    for (const std::string& name : executor_.fetch_names_) {
      OARLOCK_ASSIGN(Variable * fetch, Find(0, name));
      OARLOCK_TRY(CheckValue(*fetch, name));
      executor_.fetches_.push_back(fetch->tensor);
      kept_.insert(fetch->tensor);
    }
    Finish();
    if (Recycles()) FindLastUses();
    return ShareBuffers(buffers);
  }

 private:
  struct Variable {
    int block = 0;
    Tensor* tensor = nullptr;
    bool is_given = false;   // By the caller.
    bool has_value = false;  // It may have, at the op that is being compiled.
    std::optional<Tensor> empty_array;
  };

  StatusOr<Variable*> Find(int block, const std::string& name) {
    const pb::VarDesc* var = index_.Find(block, name);
    if (var == nullptr) return Mistake("there is no variable ", Quote(name));
    Variable& variable = variables_[var];
    if (variable.tensor != nullptr) return &variable;
    // The scope knows variables by name alone, which only those of one block cannot share.
    if (var->persistable() && variable.block == 0) {
      variable.is_given = scope_.contains(name);
      variable.has_value |= variable.is_given;
      variable.tensor = &scope_.try_emplace(name, Tensor{VarKind::kNothing}).first->second;
      kept_.insert(variable.tensor);
    } else {
      variable.tensor = &executor_.locals_.emplace_back();
    }
    if (var->type().type() == pb::VarType::LOD_TENSOR_ARRAY) {
      OARLOCK_ASSIGN(variable.empty_array, Describe(*var));
      variable.has_value = true;
    }
    return &variable;
  }

  static Status CheckValue(const Variable& variable, const std::string& name) {
    if (variable.has_value) return OkStatus();
    return Mistake("variable ", Quote(name), " is read before it has a value");
  }

  Status CompileBlock(int index) {
    for (const pb::OpDesc& op : program_.blocks(index).ops()) {
      if (op.type() != "feed" && op.type() != "fetch") {
        OARLOCK_TRY(CompileOp(index, op));
      } else if (index > 0) {
        return Mistake(op.type(), ": it belongs in the first block, not in block ", index);
      }
    }
    return OkStatus();
  }

  Status CompileOp(int index, const pb::OpDesc& desc) {
    Block& block = executor_.blocks_[index];
    const Resolver resolve = [&](const std::string& name, const SlotDef& slot,
                                 bool is_output) -> StatusOr<Tensor*> {
      OARLOCK_ASSIGN(Variable * variable, Find(index, name));
      if (is_output) {
        variable->has_value = true;
        written_.insert(variable->tensor);
      } else if (!slot.any_kind) {
        OARLOCK_TRY(CheckValue(*variable, name));
      }
      block.changing.push_back(variable->tensor);
      return variable->tensor;
    };
    OARLOCK_ASSIGN(OpContext op, BindOp(registry_, desc, resolve));
    const auto kernel = op.def->kernels.find(device_->kind());
    if (kernel == op.def->kernels.end()) {
      return Error(StatusCode::kUnimplemented, desc.type(), " has no ", device_->kind(), " kernel");
    }
    op.device = device_;
    Call& call = block.calls.emplace_back(Call{std::move(op), &kernel->second});
    SeparateOutputs(call);
    if (!call.op.def->runs_block()) return OkStatus();
    const int child = call.op.Attr<BlockIndex>(0).value;
    // One pass may read what a later op wrote in the pass before.
    for (const std::string& name : UsesOf(program_, desc).writes) {
      if (const pb::VarDesc* var = index_.Find(index, name)) variables_[var].has_value = true;
    }
    OARLOCK_TRY(CompileBlock(child));
    call.child = &executor_.blocks_[child];
    call.op.block = &executor_.blocks_[child];
    std::ranges::copy(call.child->changing, std::back_inserter(block.changing));
    return OkStatus();
  }

  void SeparateOutputs(Call& call) {
    std::set<const Tensor*> read;
    for (const auto& slot : call.op.inputs) read.insert(slot.begin(), slot.end());
    for (auto& slot : call.op.outputs) {
      for (Tensor*& tensor : slot) {
        Tensor* variable = tensor;
        if (variable == nullptr) continue;
        // A child block may read any variable while its op runs.
        if (read.contains(variable) || call.op.def->runs_block()) {
          tensor = &executor_.locals_.emplace_back();
        }
        call.outputs.push_back({variable, tensor});
      }
    }
  }

  void Finish() {
    for (const auto& [var, variable] : variables_) {
      if (variable.tensor == nullptr || variable.is_given) continue;
      Block& block = executor_.blocks_[variable.block];
      block.own.push_back(variable.tensor);
      if (variable.empty_array) block.arrays.emplace_back(variable.tensor, *variable.empty_array);
    }
    for (Block& block : executor_.blocks_) {
      // Other threads may be reading the rest.
      std::set<Tensor*> changing(block.changing.begin(), block.changing.end());
      std::erase_if(changing, [&](const Tensor* tensor) { return !written_.contains(tensor); });
      block.changing.assign(changing.begin(), changing.end());
      for (Call& call : block.calls) {
        for (Output& output : call.outputs) output.kept = kept_.contains(output.variable);
      }
    }
  }

  // Only training does, as serving plans its own buffers. A child block reads variables that its op
  // does not list, and a GPU runs behind its calls.
  bool Recycles() const {
    const auto is_gradient = [](const Call& call) { return call.op.def->forward != nullptr; };
    return std::ranges::any_of(executor_.blocks_[0].calls, is_gradient) &&
           program_.blocks_size() == 1 && device_->kind() == CpuDevice::kKind &&
           !device_->separates_tensors();
  }

  void FindLastUses() {
    struct Value {
      const Output* output;
      Call* last_use;
    };
    std::vector<Value> values;
    std::map<const Tensor*, size_t> latest;  // For each variable, its place in `values`.
    for (Call& call : executor_.blocks_[0].calls) {
      // Such an op's results may be views of its inputs, so those must last.
      const bool passes_memory_on = call.op.def->allocates;
      for (const auto& slot : call.op.inputs) {
        for (const Tensor* input : slot) {
          const auto found = latest.find(input);
          if (found == latest.end()) continue;
          values[found->second].last_use = passes_memory_on ? nullptr : &call;
          if (passes_memory_on) latest.erase(found);
        }
      }
      for (const Output& output : call.outputs) {
        latest.erase(output.variable);
        if (passes_memory_on || output.kept) continue;
        latest[output.variable] = values.size();
        values.push_back({&output, &call});
      }
    }
    for (const auto& [output, last_use] : values) {
      if (last_use != nullptr) last_use->last_uses.push_back(output);
    }
  }

  Status ShareBuffers(const std::map<std::string, int>& buffers) {
    std::map<const Tensor*, Arena*> arenas;
    for (const auto& [name, number] : buffers) {
      OARLOCK_ASSIGN(const Variable* variable, Find(0, name));
      arenas[variable->tensor] = &executor_.buffers_.try_emplace(number, device_).first->second;
    }
    for (Call& call : executor_.blocks_[0].calls) {
      for (Output& output : call.outputs)
        output.buffer = output.kept ? nullptr : arenas[output.variable];
    }
    return OkStatus();
  }

  const OpRegistry& registry_;
  const pb::ProgramDesc& program_;
  const VarIndex index_{program_};
  Scope& scope_;
  Device* device_;
  Executor& executor_;
  std::map<const pb::VarDesc*, Variable> variables_;
  std::set<const Tensor*> written_;
  std::set<const Tensor*> kept_;
};

StatusOr<std::unique_ptr<Executor>> Executor::Compile(const OpRegistry& registry,
                                                      const pb::ProgramDesc& program, Scope* scope,
                                                      Device* device,
                                                      const std::map<std::string, int>& buffers) {
  OARLOCK_TRY(CheckStructure(program));
  OARLOCK_TRY(CheckNesting(program));
  std::unique_ptr<Executor> executor(new Executor(device));
  OARLOCK_TRY(Compiler(registry, program, *scope, device, *executor).Run(buffers));
  return executor;
}

StatusOr<std::unique_ptr<Executor>> Executor::Compile(const OpRegistry& registry,
                                                      const pb::BlockDesc& block, Scope* scope,
                                                      Device* device) {
  pb::ProgramDesc program = NewProgram();
  *program.mutable_blocks(0)->mutable_vars() = block.vars();
  *program.mutable_blocks(0)->mutable_ops() = block.ops();
  return Compile(registry, program, scope, device);
}

}  // namespace oarlock
