#include "pserver/pserver.h"

#include <algorithm>

#include "base/activity.h"
#include "data/order/lanes.h"
#include "engine/restore/loading.h"
#include "kernels/registry.h"
#include "proto/features.h"
#include "pserver/async_steps.h"
#include "pserver/sync_steps.h"

namespace oarlock {
namespace {

template <typename CallTable>
Status CheckShapes(const std::vector<CallTable>& tables, size_t dense_floats,
                   const OwnedParameters& owned) {
  if (dense_floats != owned.dense_floats())
    return Mistake("the call's dense parameters are not this pserver's");
  return std::ranges::equal(tables, owned.tables, {}, &CallTable::width, &Table::width)
             ? OkStatus()
             : Mistake("the call's tables are not the model's");
}

Status CheckFits(const PullCall& pull, const OwnedParameters& owned) {
  return CheckShapes(pull.tables, pull.dense_weights.size(), owned);
}

Status CheckFits(const PushCall& push, const OwnedParameters& owned) {
  return CheckShapes(push.tables, push.dense_gradients.size(), owned);
}

Status CheckFits(const LookupCall& lookup, const OwnedParameters& owned) {
  return CheckShapes(lookup.tables, lookup.dense_weights.size(), owned);
}

Status CheckFits(const StepCall& step, const OwnedParameters& owned) {
  return CheckShapes(step.tables, owned.dense_floats(), owned);
}

}  // namespace

Status Pserver::Load(const pb::Task& task) {
  const Activity activity("load");
  const pb::LoadTask& load = task.load();
  Status status = load.keep_tables() ? AdvanceTo(load.manifest().progress().step(), load.grants())
                                     : Restore(load);
  if (!status.ok()) {
    Clear();
    return status;
  }
  term_ = {task.term().generation(), task.term().view()};
  owned_.schedule = Schedule(load.manifest());
  senders_ = load.trainers();
  checkpoint_dir_ = load.checkpoint_dir();
  if (owned_.dense) {
    steps_ = std::make_unique<AsyncSteps>(&owned_, pool_, senders_);
  } else {
    steps_ = std::make_unique<SyncSteps>(&owned_, pool_, load);
  }
  return OkStatus();
}

void Pserver::Clear() {
  steps_.reset();
  owned_ = {};
  ++cut_number_;
}

Status Pserver::Restore(const pb::LoadTask& task) {
  Clear();
  const pb::Manifest& manifest = task.manifest();
  const pb::Job& job = manifest.job();
  owned_.steps = manifest.progress().step();
  const OpRegistry ops = BuiltinOps();
  OARLOCK_ASSIGN(const TabletMap tablets, TabletMap::Create(task.tablets()));
  OARLOCK_ASSIGN(owned_.tables, TablesOfTask(ops, *storage_, task, tablets.TabletsOf(task.rank())));
  owned_.sets = RecordSetsOf(owned_.tables);
  OARLOCK_ASSIGN(owned_.budget, MakeBudget(job.tables(), owned_.tables));
  owned_.NoteFullness();
  if (read_memory_) {
    // In async training, each trainer may have a push under way. In sync training, a step may be
    // answered before its rows are made.
    const MemoryWatch::Job sizes{task.pservers_size(), IsAsync(job) ? 2 * task.trainers() : 3};
    owned_.memory = MemoryWatch(read_memory_, sizes, owned_.CountedBytes());
  }
  if (!IsAsync(job)) return OkStatus();
  OARLOCK_ASSIGN(const ModelPlan plan, PlanModel(ops, manifest.model(), job.data()));
  DenseShare& dense = owned_.dense.emplace();
  dense.parameters = plan.DenseOwnedBy(task.rank(), task.pservers_size());
  dense.floats = plan.FloatsOf(dense.parameters);
  OARLOCK_ASSIGN(dense.optimizer, Optimizer::Create(job.optimizer().dense()));
  OARLOCK_ASSIGN(dense.state, DenseOfTask(ops, plan, *storage_, task));
  return OkStatus();
}

Status Pserver::AdvanceTo(int64_t steps, const Steps::Grants& grants) {
  if (steps_ == nullptr) return absl::AbortedError("the pserver holds no tables");
  OARLOCK_TRY(owned_.failure);
  OARLOCK_TRY(steps_->ComeTo(steps, grants));
  if (owned_.steps == steps) return OkStatus();
  return Error(StatusCode::kAborted, "the pserver is at step ", owned_.steps, ", not ", steps);
}

void Pserver::Submit(CallEnvelope* envelope) {
  envelope->result = Check(*envelope);
  if (!envelope->result->ok()) return;
  if (auto* lookup = std::get_if<LookupCall>(&envelope->call)) {
    const Status finished = steps_->FinishStep();
    envelope->result = finished.ok() ? owned_.Answer(*lookup, *pool_) : finished;
  } else {
    steps_->Submit(envelope);
  }
}

void Pserver::Withdraw(CallEnvelope* envelope) {
  if (steps_ != nullptr) steps_->Withdraw(envelope);
}

void Pserver::WorkAhead() {
  if (steps_ != nullptr) steps_->WorkAhead();
}

Status Pserver::Check(const CallEnvelope& envelope) const {
  if (steps_ == nullptr || envelope.term != term_) {
    return Error(StatusCode::kAborted, "the call is of generation ", envelope.term.generation,
                 " view ", envelope.term.view, ", which is not this pserver's");
  }
  OARLOCK_TRY(owned_.failure);
  if (envelope.sender < 0 || envelope.sender >= senders_)
    return Mistake("there is no trainer ", envelope.sender);
  return std::visit([&](const auto& call) { return CheckFits(call, owned_); }, envelope.call);
}

StatusOr<Pserver::Cut> Pserver::BeginCut(const pb::SaveTask& task) {
  OARLOCK_TRY(AdvanceTo(task.step(), {}));
  if (task.layer() > 0 && !CanCutChanges())
    return absl::AbortedError("the pserver can save only a base");
  Cut cut{++cut_number_, checkpoint_dir_, {}, owned_.dense};
  for (RecordSet* set : owned_.sets) {
    set->Cut(/*only_changed=*/task.layer() > 0);
    cut.sets.emplace_back(set->name(), set->layout());
  }
  return cut;
}

StatusOr<Slice> Pserver::TakeSlice(const Cut& cut, size_t set, int tablet) {
  if (cut.number != cut_number_) return absl::AbortedError("the save was given up");
  return owned_.sets[set]->TakeSlice(tablet);
}

void Pserver::EndCut(const Cut& cut) {
  if (cut.number != cut_number_) return;
  for (RecordSet* set : owned_.sets) set->EndCut();
}

bool Pserver::CanCutChanges() const {
  return std::ranges::all_of(owned_.sets,
                             [](const RecordSet* set) { return set->changes().can_cut_changes(); });
}

bool Pserver::IsCongested() const {
  constexpr size_t kLeastBytes = size_t{32} << 20;
  constexpr size_t kShareOfTable = 16;
  return std::ranges::any_of(owned_.sets, [&](const RecordSet* set) {
    return set->changes().copied_bytes() >
           std::max(kLeastBytes, set->size() * set->record_bytes() / kShareOfTable);
  });
}

pb::Report Pserver::Report() const {
  pb::Report report;
  for (const auto& table : owned_.tables) {
    report.set_table_rows(report.table_rows() + table->rows().size());
    report.set_changed_rows(report.changed_rows() + table->rows().changes().changed_rows());
  }
  for (const RecordSet* set : owned_.sets)
    report.set_table_bytes(report.table_bytes() + set->bytes());
  if (!CanCutChanges()) report.set_changed_rows(-1);
  report.set_tables_full(owned_.is_full);
  report.set_shortage(owned_.memory.shortage());
  return report;
}

}  // namespace oarlock
