#pragma once

#include <vector>

#include "checkpoint/tables.h"
#include "proto/master.pb.h"
#include "rpc/table_call.h"
#include "table/key_set.h"

namespace oarlock {

// A pserver's logic. It never blocks and owns no thread; it is not thread-safe.
//
// A step has two rounds, and each is answered only when every trainer's call is in. Pushes are
// summed in the order of their senders, and staged. The next step's pulls commit them: a trainer
// pulls only after the all-reduce, and enters that only when all pservers have staged its push. So
// once one pserver has committed a step, every process holds all it needs to commit it too.
class Pserver {
 public:
  Pserver(Storage* storage, ThreadPool* pool) : storage_(storage), pool_(pool) {}

  // Carries out a task of the master's, as pserver `index`.
  Status Run(const pb::Task& task, int index, pb::TaskResult& result);

  // Sets `call->result`, now or during a later call. Until then the call must stay alive, or be
  // withdrawn. A repeated call changes nothing, and one of another term is refused.
  void Submit(TableCall* call);
  void Withdraw(TableCall* call) { std::erase(waiting_, call); }

  pb::Report Report() const;
  const Tables& tables() const { return tables_; }

 private:
  enum class Stage : uint8_t { kCommitted, kPulled, kStaged };

  // Keys with their rows, which are null for new keys.
  struct Keys {
    std::vector<uint64_t> keys;
    std::vector<uint32_t> features;
    std::vector<float*> rows;
  };
  struct StepState {
    std::vector<Keys> pulled;  // By sender.
    Keys staged;
    std::vector<float> gradients;  // At least as many as `staged` needs.
  };

  // Starts a term. What was held is dropped, and calls that wait are refused.
  Status Load(Term term, int index, const pb::LoadTask& task);
  // The master asks for this when all trainers have ended the step, so it commits what is staged.
  StatusOr<pb::Part> Save(const pb::SaveTask& task);

  Status Check(const TableCall& call) const;
  // The answer to a call that needs no other; none for one that joins the round.
  std::optional<Status> AnswerAlone(TableCall& call);
  void Read(const TableCall& call, Table::Missing missing) const;
  Status Open(const std::vector<TableCall*>& pulls);
  Status StagePushes(const std::vector<TableCall*>& pushes);
  void Merge(size_t table, const std::vector<TableCall*>& pushes);
  Status Commit();

  Storage* storage_;
  ThreadPool* pool_;

  Term term_;
  int senders_ = 0;  // 0 until a Load succeeds.
  std::string checkpoint_dir_;
  Optimizer optimizer_;
  Tables tables_;

  int64_t step_ = 0;  // The number of committed steps, and so of the one in progress.
  Stage stage_ = Stage::kCommitted;
  std::vector<TableCall*> waiting_;
  std::vector<StepState> steps_;  // By table.
  int64_t staged_rows_ = 0;
  KeySet merged_;
  std::vector<uint32_t> positions_;
};

}  // namespace oarlock
