#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "framework/op.h"
#include "framework/recycler.h"
#include "framework/structures.h"

namespace oarlock {

namespace pb {
class BlockDesc;
class ProgramDesc;
}  // namespace pb

// The persistable variables, by name. Executors that only read them may share one across threads.
using Scope = std::map<std::string, Tensor, std::less<>>;

// A program, with each block compiled into a list of kernel calls. A run looks nothing up by name.
// Without control flow, it also allocates nothing once the arenas have grown.
//
// Every call writes into memory that no live value has, and a variable only points at its latest
// value. So an op may write what it reads, and keeping an earlier value costs no copy. On a CPU, a
// training program of one block gives a dead value's memory, still in the cache, to a later value.
//
// Not thread-safe: compile one for each thread.
class Executor {
 public:
  // `registry`, `scope` and `device` must outlive the executor. Variables of the first block that
  // have the same number in `buffers` take the same memory, so a write to one ends the others.
  static StatusOr<std::unique_ptr<Executor>> Compile(
      const OpRegistry& registry, const pb::ProgramDesc& program, Scope* scope, Device* device,
      const std::map<std::string, int>& buffers = {});
  // For a program's only block.
  static StatusOr<std::unique_ptr<Executor>> Compile(const OpRegistry& registry,
                                                     const pb::BlockDesc& block, Scope* scope,
                                                     Device* device);

  // In the order of FeedNames and FetchNames. Before each run, set every feed, and again every
  // variable of the scope that the program both reads and writes.
  Tensor& feed(size_t index) { return *feeds_[index]; }
  const Tensor& fetch(size_t index) const { return *fetches_[index]; }
  size_t fetches() const { return fetches_.size(); }

  // Temporary values come from `scratch`, which is reset first. The numbers of fetched and
  // persistable outputs lie in the executor's own memory until its next run; their LoD and an
  // array's elements may lie in `scratch`. `wanted` is asked before each pass through a child
  // block.
  Status Run(Arena& scratch, const StillWanted& wanted = {});

  // A run in stages, for a caller that uses some fetches while the others are still computed.
  void Begin(Arena& scratch);
  // Goes on until `calls` of the first block's calls are made.
  Status RunUntil(size_t calls);
  size_t CallsBefore(size_t fetch) const;
  size_t calls() const { return blocks_[0].calls.size(); }

  // From now on, `watcher` sees each op of any block right after its kernel was called, while its
  // inputs are still as the kernel found them. An error from it ends the run.
  void Watch(std::function<Status(const OpContext&)> watcher) { watcher_ = std::move(watcher); }

 private:
  class Compiler;
  struct Block;

  struct Output {
    Tensor* variable;
    Tensor* written;  // A stand-in if the op also reads the variable.
    bool kept = false;
    Arena* buffer = nullptr;  // Shared with other variables.
    Recycler::Span memory;    // What this run gave it, unless it is kept or has a buffer.
  };
  struct Call {
    OpContext op;
    const Kernel* kernel;
    std::vector<Output> outputs;
    const Block* child = nullptr;
    std::vector<const Output*> last_uses;  // The values that are dead after it.
  };
  struct Block final : SubBlock {
    explicit Block(Executor* owner) : executor(owner) {}
    Status Run() override;
    StepScopes& NewScopes() override { return executor->scopes_.emplace_back(&changing); }
    void Clear() const;
    bool Writes(const Tensor* variable) const;

    Executor* executor;
    std::vector<Call> calls;
    // Its own variables that are no feeds, and of those the arrays with their empty values.
    std::vector<Tensor*> own;
    std::vector<std::pair<Tensor*, Tensor>> arrays;
    // What it or its children use, and some op writes.
    std::vector<Tensor*> changing;
  };

  explicit Executor(Device* device) : device_(device), kept_(device) {}
  Status Make(Call& call);
  Status Allocate(Output& output);
  Status Keep(const OpContext& op, Tensor& tensor);

  Device* device_;
  std::function<Status(const OpContext&)> watcher_;
  std::deque<Tensor> locals_;
  std::vector<Tensor*> feeds_;
  std::vector<Tensor*> fetches_;
  std::vector<std::string> fetch_names_;
  std::deque<Block> blocks_;
  Arena kept_;
  std::map<int, Arena> buffers_;

  // Of the present run.
  Arena* scratch_ = nullptr;
  Recycler recycler_;
  const StillWanted* wanted_ = nullptr;
  size_t calls_made_ = 0;
  int64_t loop_work_ = 0;
  std::deque<StepScopes> scopes_;
};

}  // namespace oarlock
