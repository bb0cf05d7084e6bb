#include "base/log.h"
#include "data/formats/spool.h"
#include "framework/placement.h"
#include "master/master.h"
#include "master/partition_faults.h"
#include "master/resume.h"
#include "master/verdicts.h"
#include "proto/features.h"

namespace oarlock {

Status Master::StartIndexing(pb::Split split) {
  phase_ = Phase::kIndexing;
  if (!indexing_seconds_) indexing_seconds_ = clock_->NowSeconds();
  indexed_split_ = split;
  const bool is_train = split == pb::TRAIN;
  const pb::DataConfig& data = config_.job.data();
  DataFiles& files = *saver_.committed().mutable_files();
  const auto is_excluded = [&](const pb::DataFile& file) { return IsExcluded(data, file.path()); };
  // Once training has begun, the rows of an excluded file must keep their places.
  if (is_train && step() == FirstStep())
    files.erase(std::remove_if(files.begin(), files.end(), is_excluded), files.end());
  indexes_.assign(is_train ? files.size() : config_.eval_files.size(), {});
  fitter_.reset();
  if (NeedsFitting(data)) fitter_.emplace(data);
  files_to_give_.clear();
  const Roster::Seats trainers = roster_.Active(pb::TRAINER);
  for (int file = 0; file < std::ssize(indexes_); ++file) {
    if (is_train && is_excluded(files[file])) {
      indexes_[file] = IndexOfExcluded(data, files[file]);
      continue;
    }
    const auto begun = is_train ? indexed_ahead_.find(files[file].path()) : indexed_ahead_.end();
    const bool is_begun = begun != indexed_ahead_.end() &&
                          std::ranges::count(trainers, begun->second, &Seat::index) > 0;
    files_to_give_[is_begun ? begun->second : -1].push_back(file);
  }
  for (Seat* seat : trainers) GiveNextFile(*seat);
  return OkStatus();
}

pb::IndexTask Master::IndexTaskOf(pb::Split split, const std::string& path, int file) const {
  pb::IndexTask task;
  const pb::DataConfig recipe = RecipeOf(config_.job.data());
  *task.mutable_data() = split == pb::TRAIN ? recipe : EvaluationData(recipe);
  task.set_path(path);
  task.set_file(file);
  task.set_spool_dir(SpoolDir(config_.job_dir));
  return task;
}

void Master::GiveNextFile(Seat& seat) {
  std::deque<int>& files = files_to_give_[files_to_give_[seat.index].empty() ? -1 : seat.index];
  if (files.empty()) return;
  seat.file = files.front();
  files.pop_front();
  *Give(seat).mutable_index() =
      IndexTaskOf(indexed_split_,
                  indexed_split_ == pb::TRAIN ? saver_.committed().files(seat.file).path()
                                              : config_.eval_files[seat.file],
                  seat.file);
}

void Master::AcceptIndex(Seat& seat, pb::FileIndex index) {
  if (fitter_ && !fitter_->AddFile(seat.file, index.numbers())) {
    End(Error(StatusCode::kInternal, seat.name(), " measured other numbers than the job has"));
    return;
  }
  const int64_t rows = index.file().rows();
  if (!index.shards().empty() &&
      index.shards(0).rows() != std::min(rows, ShardRows(config_.job.data(), rows))) {
    End(Mistake(seat.name(), " is of a release that does not know data.shard_rows"));
    return;
  }
  index.clear_numbers();
  // A copy leaves the memory of the numbers behind.
  indexes_[seat.file].CopyFrom(index);
  GiveNextFile(seat);
}

Status Master::SettleJob() {
  constexpr int kLeastRowsToMeasure = 16;
  pb::Manifest& committed = saver_.committed();
  pb::TrainConfig& train = *config_.job.mutable_train();
  if (!fitter_ && train.has_batch_size()) return OkStatus();
  OARLOCK_TRY(fitter_ ? fitter_->Fill(*config_.job.mutable_data()) : OkStatus());
  if (!train.has_batch_size()) {
    OARLOCK_ASSIGN(const Placement placement, PlanPlacement(committed.model().main()));
    ChooseLength(EpochRows(committed),
                 placement.measures_batches() ? kLeastRowsToMeasure * train.lanes() : 1, train);
  }
  *committed.mutable_job() = config_.job;
  return config_.record_job ? config_.record_job(config_.job) : OkStatus();
}

Status Master::FinishIndexing() {
  if (indexed_split_ == pb::EVAL) {
    DealEvaluation(std::move(indexes_));
    return StartEvaluating();
  }
  pb::Manifest& committed = saver_.committed();
  for (int i = 0; i < committed.files_size(); ++i) {
    pb::DataFile& file = *committed.mutable_files(i);
    if (committed.parts().empty() || !IsIndexed(file)) file = indexes_[i].file();
    OARLOCK_TRY(CheckSameFile(file, indexes_[i].file()));
    file.set_stamp(indexes_[i].file().stamp());
  }
  NotePartitionFiles(committed);
  if (EpochRows(committed) == 0) {
    const bool is_all_there_is = step() == 0 && !HasNextPartition() && !committed.has_parent();
    OARLOCK_TRY(is_all_there_is || EndsPartition(committed) ? OkStatus()
                                                            : CheckLooksRight(committed));
    if (HasNextPartition()) return BeginPartition();
    if (step() == 0) return Mistake("the files of data.train hold no rows");
  }
  OARLOCK_TRY(SettleJob());
  TakeCommitted();
  const Dealer& dealer = dealers_
                             .try_emplace(pb::TRAIN, std::move(indexes_), config_.job.train(),
                                          RowFilter::Training(config_.job.data()))
                             .first->second;
  LogInfo("indexed ", Count(dealer.rows(), "row"), " in ", Count(committed.files_size(), "file"));
  for (const std::string& text : IdleSettings(now_, dealer.rows())) Warn(text);
  phase_ = Phase::kGathering;
  return OkStatus();
}

}  // namespace oarlock
