#pragma once

#include <optional>

#include "checkpoint/tables.h"
#include "engine/restore/dense_state.h"
#include "job/schedule.h"
#include "proto/master.pb.h"
#include "pserver/memory_watch.h"
#include "rpc/table_call.h"

namespace oarlock {

// In async training: the dense state, of which only `parameters` are this pserver's and up to date.
struct DenseShard {
  DenseState state;
  Optimizer optimizer;
  Range parameters;
  Range floats;  // Of those, among the weights.
};

// What a pserver holds. It lasts through changes of the trainers.
struct Shard {
  // Answers a pull or a lookup.
  void Read(TableCall& call, Table::Missing missing, ThreadPool& pool) const {
    call.tables_full = is_full;
    for (size_t t = 0; t < tables.size(); ++t) {
      tables[t]->Read(call.tables[t].keys, missing, call.tables[t].values, {}, pool);
    }
    if (!dense) return;
    std::copy_n(dense->state.weights.data() + dense->floats.begin, dense->floats.size(),
                call.tables.back().values.data());
  }
  // Every table has applied one more.
  void EndStep() {
    budget.Enforce(tables);
    int64_t copied_bytes = 0;
    for (const RecordSet* set : sets)
      copied_bytes += static_cast<int64_t>(set->changes().copied_bytes());
    memory.NoteStep(CountedBytes(), copied_bytes);
    is_full = budget.IsFull(tables) || !memory.shortage().empty();
    broken = false;
    ++steps;
  }
  // As the budget counts them, which takes no pass over the tablets.
  int64_t CountedBytes() const {
    int64_t bytes = 0;
    for (const RecordSet* set : sets) bytes += set->size() * Budget::BytesOf(set->layout());
    return bytes;
  }

  Tables tables;
  std::vector<RecordSet*> sets;  // Of the tables.
  Budget budget;
  MemoryWatch memory;
  bool is_full = false;
  std::optional<DenseShard> dense;
  Schedule schedule;
  int64_t steps = 0;    // That were applied.
  bool broken = false;  // A step is half applied, so nothing more may be served or saved.
};

// How the calls of one term's trainers become steps.
class Steps {
 public:
  using Grants = google::protobuf::RepeatedPtrField<pb::Grant>;

  // Refuses the calls that wait.
  virtual ~Steps() = default;
  // The call is of this term, and its tables are the shard's. As Pserver::Submit.
  virtual void Submit(TableCall* call) = 0;
  virtual void Withdraw(TableCall* /*call*/) {}
  // Applies what is staged and belongs to the job's first `steps` steps. No trainer is in a step.
  virtual Status Settle(int64_t steps, const Grants& grants) = 0;
};

}  // namespace oarlock
