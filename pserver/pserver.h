#pragma once

#include <memory>

#include "pserver/parameters.h"
#include "pserver/steps.h"

namespace oarlock {

// A pserver's logic. It owns its part of the model and the steps that are under way in it. It
// never waits for another process, owns no thread, and is not thread-safe. After a failed load it
// has nothing, and after a failed commit it serves and saves nothing, until a load restores it.
class Pserver {
 public:
  // With `read_memory`, it also reports its tables as full when they near one of those limits.
  Pserver(Storage* storage, ThreadPool* pool, MemoryReader read_memory = nullptr)
      : storage_(storage), pool_(pool), read_memory_(std::move(read_memory)) {}

  // Starts the term of a load task. Calls that wait are refused.
  Status Load(const pb::Task& task);
  // Gives up its part of the model.
  void Clear();

  // Sets `envelope->result`, now or during a later call. Until then the envelope must stay alive,
  // or be withdrawn. A repeated call changes nothing, and one of another term is refused.
  void Submit(CallEnvelope* envelope);
  void Withdraw(CallEnvelope* envelope);
  // Does what it can of the next call's work, so that the answer comes sooner. Whether and when it
  // is called changes no result.
  void WorkAhead();

  // As Steps::ComeTo. kAborted unless the tables then have exactly that many steps.
  Status AdvanceTo(int64_t steps, const Steps::Grants& grants);

  // The state of one step, which stays readable while training goes on.
  struct Cut {
    int64_t number;
    std::string checkpoint_dir;
    std::vector<std::pair<std::string, RowLayout>> sets;  // As RecordSetsOf gives them.
    std::optional<DenseShare> dense;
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
  const std::vector<RecordSet*>& record_sets() const { return owned_.sets; }
  const MemoryWatch& memory() const { return owned_.memory; }

 private:
  Status Restore(const pb::LoadTask& task);
  bool CanCutChanges() const;
  Status Check(const CallEnvelope& envelope) const;

  Storage* storage_;
  ThreadPool* pool_;
  MemoryReader read_memory_;

  Term term_;
  int senders_ = 0;
  std::string checkpoint_dir_;
  OwnedParameters owned_;
  std::unique_ptr<Steps> steps_;  // Null until a Load succeeds.
  int64_t cut_number_ = 0;
};

}  // namespace oarlock
