#include "base/log.h"
#include "data/spool.h"
#include "framework/placement.h"
#include "master/master.h"
#include "master/resume.h"
#include "master/verdicts.h"
#include "proto/features.h"

namespace oarlock {

Status Master::StartIndexing(pb::Split split) {
  phase_ = Phase::kIndexing;
  if (!indexing_seconds_) indexing_seconds_ = clock_->NowSeconds();
  indexed_split_ = split;
  files_given_ = 0;
  indexes_.assign(split == pb::TRAIN ? now_.files().size() : config_.eval_files.size(), {});
  fitter_.reset();
  if (NeedsFitting(config_.job.data())) fitter_.emplace(config_.job.data());
  for (Seat* seat : roster_.Active(pb::TRAINER)) GiveNextFile(*seat);
  return OkStatus();
}

void Master::GiveNextFile(Seat& seat) {
  if (files_given_ == std::ssize(indexes_)) return;
  const bool is_train = indexed_split_ == pb::TRAIN;
  seat.file = files_given_++;
  pb::IndexTask& task = *Give(seat).mutable_index();
  *task.mutable_data() = is_train ? config_.job.data() : EvaluationData(config_.job.data());
  task.mutable_data()->clear_train();
  task.mutable_data()->clear_eval();
  task.set_path(is_train ? now_.files(seat.file).path() : config_.eval_files[seat.file]);
  task.set_file(seat.file);
  task.set_spool_dir(SpoolDir(config_.job_dir));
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
    if (committed.parts().empty()) file = indexes_[i].file();
    OARLOCK_TRY(CheckSameFile(file, indexes_[i].file()));
    file.set_stamp(indexes_[i].file().stamp());
  }
  if (EpochRows(committed) == 0) return Mistake("the files of data.train hold no rows");
  OARLOCK_TRY(SettleJob());
  const Dealer& dealer = dealers_
                             .try_emplace(pb::TRAIN, std::move(indexes_), config_.job.train(),
                                          RowFilter::Training(config_.job.data()))
                             .first->second;
  LogInfo("indexed ", Count(dealer.rows(), "row"), " in ", Count(committed.files_size(), "file"));
  for (const std::string& text : IdleSettings(config_.job, dealer.rows())) Warn(text);
  phase_ = Phase::kGathering;
  return OkStatus();
}

}  // namespace oarlock
