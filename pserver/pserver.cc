#include "pserver/pserver.h"

#include <algorithm>

#include "base/activity.h"
#include "data/order/lanes.h"
#include "engine/restore/loading.h"
#include "kernels/registry.h"
#include "pserver/async_steps.h"
#include "pserver/sync_steps.h"

namespace oarlock {

Status Pserver::Load(const pb::Task& task, int index) {
  const Activity activity("load");
  const pb::LoadTask& load = task.load();
  Status status = load.keep_tables() ? Settle(load.manifest().progress().step(), load.grants())
                                     : Restore(load, load.has_rank() ? load.rank() : index);
  if (!status.ok()) {
    Clear();
    return status;
  }
  term_ = {task.term().generation(), task.term().view()};
  shard_.schedule = Schedule(load.manifest());
  senders_ = load.trainers();
  checkpoint_dir_ = load.checkpoint_dir();
  if (shard_.dense) {
    steps_ = std::make_unique<AsyncSteps>(&shard_, pool_, senders_);
  } else {
    steps_ = std::make_unique<SyncSteps>(&shard_, pool_, load);
  }
  return OkStatus();
}

void Pserver::Clear() {
  steps_.reset();
  shard_ = {};
  ++cut_number_;
}

Status Pserver::Restore(const pb::LoadTask& task, int rank) {
  Clear();
  const pb::Manifest& manifest = task.manifest();
  const pb::Job& job = manifest.job();
  shard_.steps = manifest.progress().step();
  const OpRegistry ops = BuiltinOps();
  OARLOCK_ASSIGN(shard_.tables, TablesOfTask(ops, *storage_, task, rank));
  shard_.sets = RecordSetsOf(shard_.tables);
  OARLOCK_ASSIGN(shard_.budget, MakeBudget(job.tables(), shard_.tables));
  shard_.is_full = shard_.budget.IsFull(shard_.tables);
  if (read_memory_) {
    // In async training, each trainer may have a push under way.
    const MemoryWatch::Job sizes{task.pservers_size(), 2 * (IsAsync(job) ? task.trainers() : 1)};
    shard_.memory = MemoryWatch(read_memory_, sizes, shard_.CountedBytes());
  }
  if (!IsAsync(job)) return OkStatus();
  OARLOCK_ASSIGN(const ModelPlan plan, PlanModel(ops, manifest.model(), job.data()));
  DenseShard& dense = shard_.dense.emplace();
  dense.parameters = plan.DenseShare(rank, task.pservers_size());
  dense.floats = plan.FloatsOf(dense.parameters);
  OARLOCK_ASSIGN(dense.optimizer, Optimizer::Create(job.optimizer().dense()));
  OARLOCK_ASSIGN(dense.state, DenseOfTask(ops, plan, *storage_, task));
  return OkStatus();
}

Status Pserver::Settle(int64_t steps, const Steps::Grants& grants) {
  if (steps_ == nullptr || shard_.broken) return absl::AbortedError("the pserver holds no tables");
  OARLOCK_TRY(steps_->Settle(steps, grants));
  if (shard_.steps == steps) return OkStatus();
  return Error(StatusCode::kAborted, "the pserver is at step ", shard_.steps, ", not ", steps);
}

void Pserver::Submit(TableCall* call) {
  call->result = Check(*call);
  if (!call->result->ok()) return;
  if (call->kind == TableCall::Kind::kLookup) {
    shard_.Read(*call, Table::Missing::kZeros, *pool_);
  } else if (call->kind == TableCall::Kind::kProbe) {
    shard_.Read(*call, Table::Missing::kNans, *pool_);
  } else {
    steps_->Submit(call);
  }
}

void Pserver::Withdraw(TableCall* call) {
  if (steps_ != nullptr) steps_->Withdraw(call);
}

Status Pserver::Check(const TableCall& call) const {
  if (steps_ == nullptr || shard_.broken || call.term != term_) {
    return Error(StatusCode::kAborted, "the call is of generation ", call.term.generation, " view ",
                 call.term.view, ", which is not this pserver's");
  }
  if (call.sender < 0 || call.sender >= senders_)
    return Mistake("there is no trainer ", call.sender);
  std::span slices(call.tables);
  if (shard_.dense) {
    if (slices.empty() || slices.back().values.size() != shard_.dense->floats.size()) {
      return Mistake("the call's dense parameters are not this pserver's");
    }
    slices = slices.first(slices.size() - 1);
  }
  if (!std::ranges::equal(slices, shard_.tables, {}, &TableSlice::width, &Table::width)) {
    return Mistake("the call's tables are not the model's");
  }
  return OkStatus();
}

StatusOr<Pserver::Cut> Pserver::BeginCut(const pb::SaveTask& task) {
  OARLOCK_TRY(Settle(task.step(), {}));
  if (task.layer() > 0 && !CanCutChanges())
    return absl::AbortedError("the pserver can save only a base");
  Cut cut{++cut_number_, checkpoint_dir_, {}, shard_.dense};
  for (RecordSet* set : shard_.sets) {
    set->Cut(/*only_changed=*/task.layer() > 0);
    cut.sets.emplace_back(set->name(), set->layout());
  }
  return cut;
}

StatusOr<Slice> Pserver::TakeSlice(const Cut& cut, size_t set, int tablet) {
  if (cut.number != cut_number_) return absl::AbortedError("the save was given up");
  return shard_.sets[set]->TakeSlice(tablet);
}

void Pserver::EndCut(const Cut& cut) {
  if (cut.number != cut_number_) return;
  for (RecordSet* set : shard_.sets) set->EndCut();
}

bool Pserver::CanCutChanges() const {
  return std::ranges::all_of(shard_.sets,
                             [](const RecordSet* set) { return set->changes().can_cut_changes(); });
}

bool Pserver::IsCongested() const {
  constexpr size_t kLeastBytes = size_t{32} << 20;
  constexpr size_t kShareOfTable = 16;
  return std::ranges::any_of(shard_.sets, [&](const RecordSet* set) {
    return set->changes().copied_bytes() >
           std::max(kLeastBytes, set->size() * set->record_bytes() / kShareOfTable);
  });
}

pb::Report Pserver::Report() const {
  pb::Report report;
  for (const auto& table : shard_.tables) {
    report.set_table_rows(report.table_rows() + table->rows().size());
    report.set_changed_rows(report.changed_rows() + table->rows().changes().changed_rows());
  }
  for (const RecordSet* set : shard_.sets)
    report.set_table_bytes(report.table_bytes() + set->bytes());
  if (!CanCutChanges()) report.set_changed_rows(-1);
  report.set_tables_full(shard_.is_full);
  report.set_shortage(shard_.memory.shortage());
  return report;
}

}  // namespace oarlock
