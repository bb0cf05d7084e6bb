#pragma once

#include <memory>

#include "pserver/shard.h"

namespace oarlock {

// A pserver's logic. It never waits for another process and owns no thread; it is not thread-safe.
class Pserver {
 public:
  // With `read_memory`, it also reports its tables as full when they near one of those limits.
  Pserver(Storage* storage, ThreadPool* pool, MemoryReader read_memory = nullptr)
      : storage_(storage), pool_(pool), read_memory_(std::move(read_memory)) {}

  // Starts a term, as pserver `index` unless the task gives a rank. Calls that wait are refused.
  Status Load(const pb::Task& task, int index);
  // Gives up all that it holds.
  void Clear();

  // Sets `call->result`, now or during a later call. Until then the call must stay alive, or be
  // withdrawn. A repeated call changes nothing, and one of another term is refused.
  void Submit(TableCall* call);
  void Withdraw(TableCall* call);

  // As Steps::Settle. kAborted unless the tables then hold exactly that many steps.
  Status Settle(int64_t steps, const Steps::Grants& grants);

  // The state of one step, which stays readable while training goes on.
  struct Cut {
    int64_t number;
    std::string checkpoint_dir;
    std::vector<std::pair<std::string, RowLayout>> sets;  // As RecordSetsOf gives them.
    std::optional<DenseShard> dense;
  };
  // The master asks for this when no trainer is in a step. It ends any earlier cut.
  StatusOr<Cut> BeginCut(const pb::SaveTask& task);
  // kAborted once the cut has ended.
  StatusOr<Slice> TakeSlice(const Cut& cut, size_t set, int tablet);
  void EndCut(const Cut& cut);
  // Whether so many rows were copied for the cut that steps should wait for its writer.
  bool IsCongested() const;

  Term term() const { return term_; }
  pb::Report Report() const;
  const std::vector<RecordSet*>& record_sets() const { return shard_.sets; }
  const MemoryWatch& memory() const { return shard_.memory; }

 private:
  Status Restore(const pb::LoadTask& task, int rank);

  bool CanCutChanges() const;
  Status Check(const TableCall& call) const;

  Storage* storage_;
  ThreadPool* pool_;
  MemoryReader read_memory_;

  Term term_;
  int senders_ = 0;
  std::string checkpoint_dir_;
  Shard shard_;
  std::unique_ptr<Steps> steps_;  // Null until a Load succeeds.
  int64_t cut_number_ = 0;
};

}  // namespace oarlock
