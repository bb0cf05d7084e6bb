#pragma once

#include <optional>
#include <vector>

#include "checkpoint/tables.h"
#include "engine/restore/dense_state.h"
#include "job/schedule.h"
#include "pserver/memory_watch.h"
#include "rpc/table_calls.h"

namespace oarlock {

// In async training: the dense state, of which only `parameters` are this pserver's and up to date.
struct DenseShare {
  DenseState state;
  Optimizer optimizer;
  Range parameters;
  Range floats;  // Of those parameters, among the weights.
};

// The part of the model that one pserver owns. It lasts through changes of the trainers. Not
// thread-safe. The calls that it answers must fit its tables, and a failed one changes nothing.
struct OwnedParameters {
  Status Answer(PullCall& pull, ThreadPool& pool) const;
  Status Answer(LookupCall& lookup, ThreadPool& pool) const;

  // The update that makes step `step` of the job from gradients summed over `rows` examples.
  Update UpdateFor(const Optimizer& optimizer, int64_t step, int64_t rows) const {
    return optimizer.ForStep(schedule.OptimizerStep(step), rows, schedule.FactorAt(step));
  }
  // Runs `apply`, which applies a part of a step to the tables. Its failure is for good.
  Status Change(absl::FunctionRef<Status()> apply);
  // The same for the last part, after which the step counts.
  Status Commit(ThreadPool& pool, absl::FunctionRef<Status()> apply);
  // Takes back the last step, before which each table must have been marked.
  Status Rewind();

  size_t dense_floats() const { return dense ? dense->floats.size() : 0; }
  // The tables' size as the budget counts it, which takes no pass over the tablets.
  int64_t CountedBytes() const;
  void NoteFullness();  // Brings `is_full` up to date.

  Tables tables;
  std::vector<RecordSet*> sets;  // Of the tables.
  Budget budget;
  MemoryWatch memory;
  bool is_full = false;
  std::optional<DenseShare> dense;
  Schedule schedule;
  int64_t steps = 0;  // That were applied.
  Status failure;     // Of a change. Nothing more may then be served or saved.
};

}  // namespace oarlock
