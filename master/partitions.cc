// A partition begins only when the end of the one before is committed. The checkpoint in memory
// then takes on the new partition too, so going back to it never leaves the partition. The one on
// disk does not, and a new master takes the same turn again.
#include "data/files/partitions.h"

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "master/drift.h"
#include "master/master.h"
#include "master/partition_faults.h"
#include "master/verdicts.h"
#include "proto/features.h"

namespace oarlock {
namespace {

void Reconsider(pb::Manifest& manifest) {
  const std::vector<std::string> warnings = DriftWarnings(manifest);
  manifest.mutable_data_partitions()->rbegin()->mutable_warnings()->Assign(warnings.begin(),
                                                                           warnings.end());
}

}  // namespace

bool Master::HasNextPartition() const {
  const pb::TrainConfig& train = config_.job.train();
  return !pending_.empty() && !HasStoppedEarly(config_.job, now_.verdicts()) &&
         (!train.has_max_steps() || step() < train.max_steps());
}

// Then its files are not read again, and may be gone.
bool Master::IsPastPartition() const {
  if (now_.data_partitions().empty()) return IsByPartition(config_.job.data());
  const int64_t rows = EpochRows(now_);
  return EndsPartition(now_) && HasNextPartition() &&
         step() >= oarlock::TotalSteps(config_.job.train(), rows, FirstStep()) &&
         !oarlock::IsEvaluationDue(now_, rows);
}

StatusOr<std::vector<std::string>> Master::FilesOf(const NextPartition& next) const {
  if (!next.late_files.empty()) return next.late_files;
  OARLOCK_ASSIGN(std::vector<std::string> paths, config_.list_files(next.entry));
  std::erase_if(paths,
                [&](const std::string& path) { return IsExcluded(config_.job.data(), path); });
  return paths;
}

Status Master::BeginPartition() {
  if (pending_.empty()) return Mistake("data.exclude leaves nothing of data.train");
  const NextPartition next = pending_.front();
  OARLOCK_ASSIGN(const std::vector<std::string> paths, FilesOf(next));
  // New exclusions and moves are stored now, as the job may stop before this partition.
  if (!saver_.busy() && !saver_.committed().parts().empty() && step() > FirstStep()) {
    OARLOCK_TRY(saver_.Amend(saver_.committed().verdicts()));
  }
  pending_.erase(pending_.begin());
  DropDealers(paths);
  pb::Manifest& committed = saver_.committed();
  NotePartitionEnd(committed);
  *committed.mutable_verdicts() = now_.verdicts();
  pb::Progress& progress = *committed.mutable_progress();
  progress.set_epoch(EpochsBegun(progress));
  progress.set_epoch_row(0);
  const std::string name = PartitionName(committed, next.entry, !next.late_files.empty());
  pb::DataPartition& partition = *committed.add_data_partitions();
  partition.set_entry(next.entry);
  partition.set_is_late(!next.late_files.empty());
  partition.set_name(name);
  partition.set_first_step(progress.step());
  partition.set_first_epoch(progress.epoch());
  // What is held out stays so when data.eval moves on.
  for (const std::string& path : config_.job.data().eval()) HoldOut(path, partition);
  committed.clear_files();
  for (const std::string& path : paths) committed.add_files()->set_path(path);
  TakeCommitted();
  has_looked_ahead_ = false;
  LogInfo("partition ", Escape(name), " starts at step ", step());
  Gather();
  return OkStatus();
}

// Spools go too, or a backfill would end up with a copy of all its files.
void Master::DropDealers(const std::vector<std::string>& next_files) {
  const auto dealt = dealers_.extract(pb::TRAIN);
  dealers_.erase(pb::SURVEY);
  if (config_.job.data().has_eval_fraction()) dealers_.erase(pb::EVAL);
  if (!dealt) return;
  for (const pb::FileIndex& index : dealt.mapped().files()) {
    pb::TextLocator locator;
    if (index.shards().empty() || !locator.ParseFromString(index.shards(0).locator()) ||
        !locator.has_spool() || std::ranges::count(next_files, index.file().path()) > 0 ||
        std::ranges::count(config_.eval_files, index.file().path()) > 0) {
      continue;
    }
    WarnUnlessOk(storage_->Remove(locator.spool().path()));
  }
}

void Master::NotePartitionFiles(pb::Manifest& manifest) {
  if (manifest.data_partitions().empty()) return;
  pb::DataPartition& partition = *manifest.mutable_data_partitions()->rbegin();
  partition.clear_rows();
  partition.clear_fingerprint();
  partition.clear_files();
  for (const pb::DataFile& file : manifest.files()) {
    partition.set_rows(partition.rows() + file.rows());
    partition.set_fingerprint(WithFile(partition.fingerprint(), file));
    *partition.add_files() = RecordOf(partition.entry(), file);
  }
  Reconsider(manifest);
  ShowPartitions(manifest);
}

void Master::NotePartitionEnd(pb::Manifest& manifest) {
  if (manifest.data_partitions().empty()) return;
  pb::DataPartition& partition = *manifest.mutable_data_partitions()->rbegin();
  partition.set_end_step(manifest.progress().step());
  partition.set_rows_rejected(RowsRejected(manifest.files()));
  Reconsider(manifest);
  ShowPartitions(manifest);
}

void Master::ShowPartitions(const pb::Manifest& manifest) {
  if (manifest.data_partitions_size() > first_own_partition_) {
    for (const std::string& text : CurrentPartition(manifest).warnings()) Warn(text);
  }
  std::string lines;
  for (const pb::DataPartition& partition : manifest.data_partitions()) {
    lines += ToJson(config_.job.data(), partition)
                 .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    lines += '\n';
  }
  WarnUnlessOk(storage_->Replace(config_.job_dir + "/partitions.jsonl", lines));
}

// If the files cannot be listed yet, that shows when their turn comes.
void Master::IndexAhead() {
  if (std::exchange(has_looked_ahead_, true)) return;
  indexed_ahead_.clear();
  if (!HasNextPartition()) return;
  const std::vector<std::string> paths =
      FilesOf(pending_.front()).value_or(std::vector<std::string>());
  const Roster::Seats trainers = roster_.Active(pb::TRAINER);
  for (int file = 0; file < std::ssize(paths); ++file) {
    Seat& seat = *trainers[file % trainers.size()];
    if (!seat.task) continue;
    *seat.task->mutable_train()->add_index_ahead() = IndexTaskOf(pb::TRAIN, paths[file], file);
    indexed_ahead_[paths[file]] = seat.index;
  }
}

bool Master::IsSurveyDue() const {
  return !now_.data_partitions().empty() && !CurrentPartition(now_).has_survey() &&
         step() == FirstStep();
}

void Master::StartSurveying(bool is_whole) {
  const Dealer& dealer = dealers_.at(pb::TRAIN);
  dealers_.try_emplace(pb::SURVEY, dealer.files(), SurveyPass(config_.job),
                       RowFilter::Training(config_.job.data()));
  phase_ = Phase::kSurveying;
  is_survey_whole_ = is_whole || dealer.rows() <= config_.job.data().survey_rows();
  eval_parts_.assign(roster_.Active(pb::TRAINER).size(), {});
  for (Seat* seat : roster_.Active(pb::TRAINER)) {
    pb::EvaluateTask& task = *Give(*seat).mutable_evaluate();
    task.set_rows(dealer.rows());
    task.set_is_survey(true);
    task.set_is_whole(is_whole);
  }
}

Status Master::FinishSurveying() {
  phase_ = Phase::kResting;
  dealers_.erase(pb::SURVEY);
  pb::Survey survey;
  for (const pb::TaskResult& part : eval_parts_) {
    OARLOCK_TRY(MergeSurvey(part.survey(), survey));
  }
  OARLOCK_ASSIGN(const pb::EvaluationResult result, MergeEvaluation());
  if (LifetimeSteps(now_) > 0) *survey.mutable_figures() = result.labels();
  // A sample is of whole shards. In files that are sorted, say by label, it can be far off by
  // chance.
  if (!is_survey_whole_) {
    pb::Manifest trial = now_;
    *trial.mutable_data_partitions()->rbegin()->mutable_survey() = survey;
    if (!PartitionFaults(trial).empty()) {
      StartSurveying(/*is_whole=*/true);
      return OkStatus();
    }
  }
  for (pb::Manifest* manifest : {&now_, &saver_.committed()}) {
    *manifest->mutable_data_partitions()->rbegin()->mutable_survey() = survey;
    Reconsider(*manifest);
  }
  ShowPartitions(now_);
  return OkStatus();
}

// Before the first step of a partition, or of a job that has none.
Status Master::CheckPartition() const {
  OARLOCK_TRY(CheckLooksRight(now_));
  if (Schedule(now_).FactorAt(step()) > 0) return OkStatus();
  return Mistake("schedule.decay_steps have passed, and schedule.final_factor is 0, so ",
                 now_.data_partitions().empty()
                     ? "the job"
                     : "partition " + Escape(CurrentPartition(now_).name()),
                 " would be trained at a learning rate of 0. Go on in a new job with "
                 "train.init_from, and give it a schedule.final_factor above 0, or "
                 "train.reset: schedule");
}

}  // namespace oarlock
