// A view that keeps the pservers' state goes on from the earliest step that a trainer holds. Every
// pserver can settle on that step: it has staged any step that a trainer has applied, and applies
// none before all trainers have.
#include <ranges>

#include "base/log.h"
#include "base/thread_pool.h"
#include "data/lane_tree.h"
#include "framework/placement.h"
#include "master/drift.h"
#include "master/lineage.h"
#include "master/master.h"
#include "master/resume.h"

namespace oarlock {
namespace {

std::vector<int> LaneCounts(const pb::TrainConfig& train, int trainers) {
  if (train.exact()) return Branches(train.lanes(), trainers);
  std::vector<int> counts(trainers);
  for (int rank = 0; rank < trainers; ++rank) {
    counts[rank] = static_cast<int>(Range::Part(train.lanes(), trainers, rank).size());
  }
  return counts;
}

}  // namespace

Status Master::OpenCheckpoint() {
  OARLOCK_ASSIGN(const std::vector<std::string> damage, saver_.Open());
  pb::Manifest& manifest = saver_.committed();
  for (const std::string& text : damage) {
    Warn(Cat(text, "; going back to the checkpoint at step ", manifest.progress().step()));
  }
  if (manifest.has_job()) {
    TakeFitted(manifest.job().data(), *config_.job.mutable_data());
    if (!config_.job.train().has_batch_size())
      TakeLength(manifest.job().train(), *config_.job.mutable_train());
    OARLOCK_TRY(CheckSameJob(manifest.job(), config_.job));
  } else {
    *manifest.mutable_model() = config_.model;
    for (const std::string& path : config_.train_files) manifest.add_files()->set_path(path);
    if (config_.parent)
      TakeOver(config_.parent->checkpoint_dir, config_.parent->manifest, config_.job, manifest);
  }
  NoteExclusions(config_.job, manifest);
  *manifest.mutable_job() = config_.job;
  pending_entries_ = PendingEntries(config_.job.data(), manifest);
  // Older ones stay in their records, as a daily job would else repeat them for good.
  const auto& begun = manifest.data_partitions();
  for (const pb::DataPartition& partition :
       begun | std::views::drop(std::max(begun.size() - kComparedPartitions, 0))) {
    for (const std::string& text : partition.warnings()) Warn(text);
  }
  return CheckBestModel();
}

Status Master::OpenIds() {
  const pb::Manifest& manifest = saver_.committed();
  if (manifest.parts().empty()) {
    const std::optional<WarmStart>& parent = config_.parent;
    return parent ? ids_.Begin(config_.job, &parent->manifest, parent->checkpoint_dir)
                  : ids_.Begin(config_.job, nullptr, "");
  }
  OARLOCK_ASSIGN(const std::vector<std::string> losses, ids_.Open(manifest));
  for (const std::string& text : losses) Warn(text);
  return OkStatus();
}

void Master::TakeCommitted() {
  const auto recoveries = now_.recoveries();
  now_ = saver_.committed();
  *now_.mutable_recoveries() = recoveries;
}

Status Master::StartView() {
  if (!dealers_.contains(pb::TRAIN)) {
    if (IsPastPartition()) return BeginPartition();
    roster_.Change(pb::TRAINER);
    return StartIndexing(pb::TRAIN);
  }
  if (!roster_.IsElastic() || saver_.committed().parts().empty()) live_view_.reset();
  if (!live_view_ || is_async() || handover_) return StartLoading();
  phase_ = Phase::kHolding;
  earliest_held_.reset();
  for (Seat* seat : roster_.Active(pb::TRAINER)) Give(*seat).mutable_hold();
  return OkStatus();
}

Status Master::StartHandover() {
  if (!earliest_held_) {
    live_view_.reset();
    return StartLoading();
  }
  phase_ = Phase::kHandingOver;
  *now_.mutable_progress() = earliest_held_->progress;
  pb::Task& task = Give(*earliest_held_->seat);
  handover_name_ = PartName(term_.generation(), term_.view(), step(), Cat("handover", task.id()));
  task.mutable_save()->set_step(step());
  task.mutable_save()->set_part(handover_name_);
  task.mutable_save()->set_for_handover(true);
  return OkStatus();
}

Status Master::StartLoading() {
  if (stop_signal_ != 0 && !live_view_) {
    End(OkStatus());
    return OkStatus();
  }
  OARLOCK_TRY(saver_.store().CheckNotFenced());
  phase_ = Phase::kLoading;
  term_.set_view(term_.view() + 1);
  rendezvous_.clear();
  roster_.Change(pb::TRAINER);
  if (!live_view_ && roster_.CanChange(pb::PSERVER)) roster_.Change(pb::PSERVER);
  if (AwaitsALeaver()) saver_.Abandon();
  pb::LoadTask load;
  if (live_view_) {
    OARLOCK_TRY(rejects_.Settle(step(), *now_.mutable_files()));
    *load.mutable_manifest() = now_;
    load.mutable_manifest()->clear_parts();
    if (handover_) *load.mutable_manifest()->add_parts() = *handover_;
    load.set_keep_tables(true);
    ledger_.AddGrants(*load.mutable_grants());
  } else {
    handover_.reset();
    saver_.Rewind();
    tables_full_ = false;
    *load.mutable_manifest() = saver_.committed();
    TakeCommitted();
    if (config_.parent && now_.parts().empty()) {
      *load.mutable_parent() = config_.parent->manifest;
      load.set_parent_checkpoint_dir(config_.parent->checkpoint_dir);
    }
    ledger_.Restore(now_);
  }
  // Members need only the present partition, and there may be thousands.
  auto& partitions = *load.mutable_manifest()->mutable_data_partitions();
  partitions.DeleteSubrange(0, std::max(partitions.size() - 1, 0));
  load.mutable_manifest()->mutable_job()->mutable_data()->clear_train();
  rejects_.DropHeld(step());
  schedule_ = Schedule(now_);
  WarnUnlessOk(metrics_log_.Rewind(step(), config_.job.train().log_steps()));
  LogInfo("view ", term_.view(), " starts at step ", step(),
          live_view_ ? ", with the tables kept" : "");

  const Roster::Seats trainers = roster_.Active(pb::TRAINER);
  const std::vector<int> lane_counts =
      LaneCounts(config_.job.train(), static_cast<int>(trainers.size()));
  load.set_checkpoint_dir(saver_.store().dir());
  load.set_trainers(static_cast<int>(trainers.size()));
  load.mutable_lane_counts()->Assign(lane_counts.begin(), lane_counts.end());
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(now_.model().main()));
  // Lanes that run one by one are summed on the host.
  const bool is_by_lane = config_.job.train().exact() || placement.measures_batches();
  load.set_gpus(is_by_lane ? 0 : roster_.ExclusiveGpus());
  for (const Seat* seat : roster_.Active(pb::PSERVER)) {
    load.add_pservers(seat->holder.value_or(pb::JoinRequest()).address());
  }
  int next_lane = 0;
  for (Seat* seat : roster_.Active()) {
    if (seat->rank != seat->index && !seat->holder.value_or(pb::JoinRequest()).elastic()) {
      return Mistake(seat->name(), " is of a release that needs all trainers before it");
    }
    pb::LoadTask& task = *Give(*seat).mutable_load() = load;
    task.set_rank(seat->rank);
    if (seat->role != pb::TRAINER) continue;
    load.set_first_gpu(load.first_gpu() + seat->gpus());
    for (int i = 0; i < lane_counts[seat->rank]; ++i) task.add_lanes(next_lane++);
  }
  return OkStatus();
}

Status Master::FinishLoading() {
  const pb::Manifest& committed = saver_.committed();
  phase_ = Phase::kResting;
  // What is listed beyond the checkpoint comes from a replayed step, or from an evaluation.
  if (!live_view_ || step() == committed.progress().step()) {
    OARLOCK_TRY(rejects_.Rewind(committed.rejected_log_bytes()));
  }
  eval_files_.Clear();
  outages_.Close(clock_->NowSeconds(), now_);
  live_view_ = term_.view();
  handover_.reset();
  handover_name_.clear();
  ledger_.ForgetSenders();
  const int64_t rows = now_.progress().rows_trained();
  rows_at_start_ = std::min(rows, rows_at_start_.value_or(rows));
  if (!cut_seconds_) cut_seconds_ = clock_->NowSeconds();
  return OkStatus();
}

}  // namespace oarlock
