// A view that keeps the pservers' state goes on from the earliest step that a trainer holds. Every
// pserver can settle on that step: it has staged any step that a trainer has applied, and applies
// none before all trainers have.
#include "base/log.h"
#include "base/thread_pool.h"
#include "engine/step/lane_tree.h"
#include "framework/placement.h"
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
  OARLOCK_ASSIGN(pending_, config_.follow_data(manifest));
  NoteExclusions(config_.job, manifest);
  *manifest.mutable_job() = config_.job;
  // A job that did not note its labels from the start may have seen any.
  if (manifest.progress().rows_trained() > 0 &&
      manifest.positives_seen() + manifest.negatives_seen() == 0) {
    manifest.set_positives_seen(1);
    manifest.set_negatives_seen(1);
  }
  first_own_partition_ = manifest.data_partitions_size() - (EndsPartition(manifest) ? 0 : 1);
  return OpenBestModel();
}

// A parent that is running removes its older checkpoints, so the job takes the one that is there
// now. `failure` stands if there is no other.
Status Master::FollowParent(const Status& failure) {
  constexpr int kMostLookups = 100;
  OARLOCK_CHECK(config_.parent.has_value());
  WarmStart& parent = *config_.parent;
  OARLOCK_ASSIGN(pb::Manifest found, parent.find_again());
  if (found.progress().step() == parent.manifest.progress().step()) return failure;
  if (++parent_lookups_ > kMostLookups) {
    return Mistake("train.init_from: the parent removes its checkpoints faster than they load; ",
                   "keep one with `oarlock tag`, and name it as DIR@TAG");
  }
  LogInfo("the parent has gone on to step ", found.progress().step(), "; starting from there");
  parent.manifest = std::move(found);
  pb::Manifest& committed = saver_.committed();
  committed.clear_parent();
  TakeOver(parent.checkpoint_dir, parent.manifest, config_.job, committed);
  live_view_.reset();
  Gather();
  return OpenIds();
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
  handover_name_ = saver_.store().PartName(term_.view(), step(), Cat("handover", task.id()));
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
  OARLOCK_TRY(saver_.store().CheckOwned());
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
  for (pb::DataPartition& partition : partitions) partition.clear_files();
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
