#include "master/data_source.h"

#include <algorithm>

#include "base/log.h"
#include "checkpoint/side_parts.h"
#include "checkpoint/store.h"
#include "data/features/fit.h"
#include "data/formats/layout.h"
#include "data/formats/spool.h"
#include "job/schedule.h"
#include "master/drift.h"
#include "master/verdicts.h"
#include "proto/features.h"
#include "settings/defaults.h"

namespace oarlock {

void DataSource::Open(std::vector<NextPartition> pending) {
  pending_.assign(std::make_move_iterator(pending.begin()), std::make_move_iterator(pending.end()));
  // The checkpoint may be of an earlier segment than the dealers are.
  dealers_.clear();
  findings_ = {};
}

bool DataSource::HasNext() const {
  const pb::Job& job = state_.job();
  return !pending_.empty() && !HasStoppedEarly(job, state_.live().verdicts()) &&
         (!job.train().has_max_steps() || state_.step() < job.train().max_steps());
}

bool DataSource::IsPast() const {
  const pb::Manifest& live = state_.live();
  if (live.data_partitions().empty()) return IsByPartition(live.job().data());
  if (findings_.is_empty) return true;
  if (!EndsPartition(live) || !HasNext()) return false;
  const int64_t rows = EpochRows(live);
  return state_.step() >= TotalSteps(live.job().train(), rows, state_.first_step()) &&
         !IsEvaluationDue(live, rows);
}

StatusOr<DataSource::Paths> DataSource::FilesOf(const MasterConfig& config,
                                                const NextPartition& segment) {
  if (!segment.late_files.empty()) return segment.late_files;
  OARLOCK_ASSIGN(Paths paths, config.list_files(segment.entry));
  std::erase_if(paths,
                [&](const std::string& path) { return IsExcluded(config.job.data(), path); });
  return paths;
}

DataSource::Paths DataSource::BeginNext(const Paths& files) {
  const NextPartition next = std::move(pending_.front());
  pending_.pop_front();
  Paths spools = UnneededSpools(files);
  dealers_.erase(pb::TRAIN);
  dealers_.erase(pb::SURVEY);
  if (state_.job().data().has_eval_fraction()) dealers_.erase(pb::EVAL);
  findings_ = {};

  pb::Manifest manifest = state_.baseline();
  NotePartitionEnd(manifest);
  *manifest.mutable_verdicts() = state_.live().verdicts();
  pb::Progress& progress = *manifest.mutable_progress();
  progress.set_epoch(EpochsBegun(progress));
  progress.set_epoch_row(0);
  // Late files are named after their entry's partition, however long ago that was.
  const bool is_late = !next.late_files.empty();
  const std::string name = is_late
                               ? PartitionName(state_.archive().Restore(manifest), next.entry, true)
                               : PartitionName(manifest, next.entry);
  pb::DataPartition& partition = *manifest.add_data_partitions();
  partition.set_entry(next.entry);
  partition.set_is_late(is_late);
  partition.set_name(name);
  partition.set_first_step(progress.step());
  partition.set_first_epoch(progress.epoch());
  // What is held out stays so when data.eval moves on.
  for (const std::string& path : manifest.job().data().eval()) HoldOut(path, partition);
  manifest.clear_files();
  for (const std::string& path : files) manifest.add_files()->set_path(path);
  state_.Rebase(std::move(manifest));
  LogInfo("partition ", Escape(name), " starts at step ", state_.step());
  return spools;
}

// If spools stayed, a backfill would end up with a copy of all its files.
DataSource::Paths DataSource::UnneededSpools(const Paths& next_files) {
  Paths spools;
  const Dealer* trained = dealer(pb::TRAIN);
  if (trained == nullptr) return spools;
  for (const pb::FileIndex& index : trained->files()) {
    pb::TextLocator locator;
    if (index.shards().empty() || !locator.ParseFromString(index.shards(0).locator()) ||
        !locator.has_spool() || std::ranges::count(next_files, index.file().path()) > 0 ||
        std::ranges::count(config_.eval_files, index.file().path()) > 0) {
      continue;
    }
    spools.push_back(locator.spool().path());
  }
  return spools;
}

Dealer* DataSource::dealer(pb::Split split) {
  const auto found = dealers_.find(split);
  return found == dealers_.end() ? nullptr : &found->second;
}

void DataSource::SetDealer(pb::Split split, std::vector<pb::FileIndex> files) {
  const pb::Job& job = state_.job();
  pb::TrainConfig pass = job.train();
  if (split == pb::EVAL) pass = EvaluationPass(job.train());
  if (split == pb::SURVEY) pass = SurveyPass(job);
  const RowFilter filter =
      split == pb::EVAL ? RowFilter::Evaluation(job.data()) : RowFilter::Of(state_.live());
  dealers_.insert_or_assign(split, Dealer(std::move(files), std::move(pass), filter));
}

StatusOr<pb::DealReply> DataSource::Deal(const pb::DealRequest& request) {
  constexpr size_t kPiecesPerDeal = 64;
  Dealer* from = dealer(request.split());
  if (from == nullptr) return absl::AbortedError("those files are not indexed");
  if (request.lane() < 0 || request.lane() >= state_.job().train().lanes() || request.epoch() < 0 ||
      request.from_row() < 0 || request.from_row() > from->rows()) {
    return Mistake("there is no such lane, epoch or row");
  }
  pb::DealReply reply;
  for (pb::Piece& piece :
       from->Deal(request.epoch(), request.lane(), request.from_row(), kPiecesPerDeal)) {
    *reply.add_pieces() = std::move(piece);
  }
  return reply;
}

int64_t DataSource::EndStep() const {
  const auto found = dealers_.find(pb::TRAIN);
  if (found == dealers_.end()) return 0;
  return oarlock::EndStep(state_.job().train(), state_.live(), found->second.rows());
}

bool DataSource::HasEvaluation() const {
  if (state_.live().has_latest_rows()) return false;
  return !config_.eval_files.empty() || state_.job().data().has_eval_fraction();
}

pb::IndexTask DataSource::IndexTaskOf(pb::Split split, const std::string& path, int file) const {
  pb::IndexTask task;
  const pb::DataConfig& data = state_.job().data();
  *task.mutable_data() = RecipeOf(data);
  if (data.has_eval_time()) task.mutable_data()->set_eval_time(data.eval_time());
  if (data.has_eval_from()) task.mutable_data()->set_eval_from(data.eval_from());
  task.set_is_for_evaluation(split == pb::EVAL);
  if (NeedsFitting(data)) {
    for (std::string& table : SidePartPaths(CheckpointDir(config_.job_dir), state_.live()))
      task.add_side_tables(std::move(table));
  }
  task.set_path(path);
  task.set_file(file);
  // The pass that measures the times is followed by another.
  if (!NeedsTimeSplit(data)) task.set_spool_dir(SpoolDir(config_.job_dir));
  return task;
}

int DataSource::WhoIndexedAhead(const std::string& path) const {
  const auto found = indexed_ahead_.find(path);
  return found == indexed_ahead_.end() ? -1 : found->second;
}

}  // namespace oarlock
