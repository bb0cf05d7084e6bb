#include "master/phases/segment.h"

#include <algorithm>

#include "base/log.h"
#include "data/formats/format_table.h"
#include "data/formats/spool.h"
#include "framework/placement.h"
#include "job/choices.h"
#include "kernels/registry.h"
#include "master/drift.h"
#include "master/partition_faults.h"
#include "master/resume.h"
#include "master/verdicts.h"

namespace oarlock::phase {
namespace {

using Paths = DataSource::Paths;

// New exclusions and moves are stored now, as the job may stop before the next checkpoint.
void AmendCheckpoint(JobRun& run) {
  if (run.state.step() == run.state.first_step()) return;
  std::optional<pb::Manifest> amendment = run.state.Amendment(run.state.baseline().verdicts());
  if (!amendment) return;
  const auto manifest = std::make_shared<const pb::Manifest>(*std::move(amendment));
  run.chores.Await([manifest, archive = run.state.archive()](
                       MasterFolder& folder) { return folder.Amend(*manifest, archive); },
                   [&run, manifest](const Status& status) {
                     if (status.ok()) run.state.OnAmended(*manifest);
                     return status;
                   });
}

}  // namespace

Status Listing::Start(JobRun& run) {
  if (run.data.pending().empty()) return Mistake("data.exclude leaves nothing of data.train");
  files = Fetch<Paths>(run, [&config = run.config, next = run.data.pending().front()](
                                MasterFolder&) { return DataSource::FilesOf(config, next); });
  return OkStatus();
}

Status Listing::Finish(JobRun& run) const {
  AmendCheckpoint(run);
  for (const std::string& spool : run.data.BeginNext(*files))
    run.reports.Attempt([spool](MasterFolder& folder) { return folder.storage().Remove(spool); });
  run.Regroup();
  return OkStatus();
}

Status Indexing::Start(JobRun& run) {
  run.reports.OnIndexing();
  if (split == pb::TRAIN) {
    run.roster.Change(pb::TRAINER);
    QueueTrainingFiles(run);
  } else {
    paths = run.config.eval_files;
    indexes.resize(paths.size());
    for (int file = 0; file < std::ssize(paths); ++file) files_to_give[-1].push_back(file);
  }
  most_at_once = MostFilesAtOnce(run);
  for (Seat* seat : run.roster.Active(pb::TRAINER)) GiveNextFiles(run, *seat);
  if (split != pb::TRAIN || !run.data.HasNext()) return OkStatus();
  // If the next files cannot be listed yet, that shows when their turn comes.
  next_files =
      Fetch<Paths>(run, [&config = run.config, next = run.data.pending().front()](MasterFolder&) {
        return StatusOr<Paths>(DataSource::FilesOf(config, next).value_or(Paths()));
      });
  return OkStatus();
}

void Indexing::QueueTrainingFiles(JobRun& run) {
  const auto is_excluded = [&](const pb::DataFile& file) {
    return IsExcluded(run.state.job().data(), file.path());
  };
  // Once training has begun, the rows of an excluded file must keep their places.
  if (run.state.step() == run.state.first_step() &&
      std::ranges::any_of(run.state.baseline().files(), is_excluded)) {
    pb::Manifest manifest = run.state.baseline();
    DataFiles& files = *manifest.mutable_files();
    files.erase(std::remove_if(files.begin(), files.end(), is_excluded), files.end());
    run.state.Rebase(std::move(manifest));
  }
  const pb::DataConfig& data = run.state.job().data();
  if (NeedsFitting(data)) fitter.emplace(data);
  const Roster::Seats trainers = run.roster.Active(pb::TRAINER);
  for (const pb::DataFile& file : run.state.baseline().files()) {
    const int place = static_cast<int>(paths.size());
    paths.push_back(file.path());
    indexes.push_back(is_excluded(file) ? IndexOfExcluded(data, file) : pb::FileIndex());
    if (is_excluded(file)) continue;
    const int trainer = run.data.WhoIndexedAhead(file.path());
    const bool is_there = std::ranges::count(trainers, trainer, &Seat::index) > 0;
    files_to_give[is_there ? trainer : -1].push_back(place);
  }
}

// The most files that one task may have, however many threads its trainer has.
size_t Indexing::MostFilesAtOnce(JobRun& run) const {
  constexpr size_t kMostFiles = 16;
  constexpr size_t kMostMessageBytes = size_t{128} << 20;
  constexpr size_t kShards = 65536;  // Only a file of over 4 billion rows has more.
  constexpr size_t kShardBytes = 160;
  const StatusOr<const DataFormat*> format = FormatNamed(run.state.job().data().format());
  if (!format.ok() || (*format)->traits().IsColumnar()) return 1;
  // All results come back in one message, in which each shard may name its spool.
  const size_t file_bytes = kShards * (kShardBytes + SpoolDir(run.config.job_dir).size()) +
                            (fitter ? fitter->MostMeasuredBytes() : 0);
  // Each trainer gets its share.
  const size_t trainers = std::max<size_t>(run.roster.Active(pb::TRAINER).size(), 1);
  return std::min(
      {kMostFiles, kMostMessageBytes / file_bytes, (paths.size() + trainers - 1) / trainers});
}

void Indexing::GiveNextFiles(JobRun& run, Seat& seat) {
  std::deque<int>& files = files_to_give[files_to_give[seat.index].empty() ? -1 : seat.index];
  if (files.empty()) return;
  pb::IndexTasks& tasks = *run.Give(seat).mutable_index();
  const size_t threads = seat.holder ? std::max(seat.holder->threads(), 0) : 0;
  for (size_t left = std::clamp<size_t>(std::min(threads, most_at_once), 1, files.size()); left > 0;
       --left) {
    *tasks.add_files() = run.data.IndexTaskOf(split, paths[files[0]], files[0]);
    files.pop_front();
  }
}

Status Indexing::Accept(JobRun& run, Seat& seat, const pb::Task& task,
                        const pb::TaskResult& result) {
  if (result.indexes_size() != task.index().files_size())
    return Error(StatusCode::kInternal, seat.name(), " indexed other files than it was given");
  for (int i = 0; i < result.indexes_size(); ++i) {
    const int file = task.index().files(i).file();
    pb::FileIndex index = result.indexes(i);
    if (fitter && !fitter->AddFile(file, index.numbers()))
      return Error(StatusCode::kInternal, seat.name(), " measured other numbers than the job has");
    index.clear_numbers();
    // A copy leaves the memory of the numbers behind.
    indexes[file].CopyFrom(index);
  }
  GiveNextFiles(run, seat);
  return OkStatus();
}

Status Indexing::FillOpenSettings(JobRun& run) {
  constexpr int kLeastRowsToMeasure = 16;
  const pb::TrainConfig& before = run.state.job().train();
  const bool takes_over = run.config.parent && !run.state.has_checkpoint();
  if (!fitter && !takes_over && before.has_batch_size() && before.has_epochs()) return OkStatus();
  pb::Manifest manifest = run.state.baseline();
  OARLOCK_TRY(fitter ? fitter->Fill(*manifest.mutable_job()->mutable_data()) : OkStatus());
  if (!NeedsTimeSplit(run.state.job().data())) {
    pb::TrainConfig& train = *manifest.mutable_job()->mutable_train();
    const int64_t rows = EpochRows(manifest);
    if (takes_over) {
      const pb::Manifest& parent = run.config.parent->manifest;
      const double growth = static_cast<double>(RowsThatPass(manifest, {})) /
                            static_cast<double>(std::max<int64_t>(RowsThatPass(parent, {}), 1));
      ScaleParentsChoices(parent.job(), growth, *manifest.mutable_job());
    }
    OARLOCK_ASSIGN(const Placement placement, PlanPlacement(manifest.model().main()));
    const int least_batch = placement.measures_batches() ? kLeastRowsToMeasure * train.lanes() : 1;
    if (!train.has_batch_size()) train.set_batch_size(BatchSizeFor(rows, least_batch));
    const bool has_trial = run.config.build_model && IsSmallAndTuned(manifest.job(), rows);
    if (!train.has_epochs() && !has_trial) train.set_epochs(EpochsFor(rows));
  }
  run.TakeSettings(std::move(manifest));
  return OkStatus();
}

Status Indexing::Finish(JobRun& run) {
  if (split == pb::EVAL) {
    run.data.SetDealer(pb::EVAL, std::move(indexes));
    return OkStatus();
  }
  JobState& state = run.state;
  pb::Manifest manifest = state.baseline();
  for (int i = 0; i < manifest.files_size(); ++i) {
    pb::DataFile& file = *manifest.mutable_files(i);
    if (!state.has_checkpoint() || !IsIndexed(file)) file = indexes[i].file();
    OARLOCK_TRY(CheckSameFile(file, indexes[i].file()));
    file.set_stamp(indexes[i].file().stamp());
  }
  NotePartitionFiles(manifest);
  state.Rebase(std::move(manifest));
  run.reports.OnPartition();

  const pb::Manifest& live = state.live();
  if (EpochRows(live) == 0) {
    const bool is_all_there_is = state.step() == 0 && !run.data.HasNext() && !live.has_parent();
    OARLOCK_TRY(is_all_there_is || EndsPartition(live) ? OkStatus()
                                                       : CheckLooksRight(live, state.archive()));
    run.data.findings().is_empty = run.data.HasNext();
    if (run.data.HasNext()) return OkStatus();
    if (state.job().data().has_eval_from() && RowsThatPass(live, {}) > 0)
      return Mistake("no row is earlier than data.eval_from");
    if (state.step() == 0) return Mistake("the files of data.train hold no rows");
  }
  // The files are indexed again once it is known which of their rows are the latest.
  const bool has_only_times = NeedsTimeSplit(state.job().data());
  OARLOCK_TRY(FillOpenSettings(run));
  if (has_only_times) return OkStatus();
  run.data.SetDealer(pb::TRAIN, std::move(indexes));
  if (next_files != nullptr) run.data.findings().next_files = std::move(*next_files);
  const int64_t rows = run.data.dealer(pb::TRAIN)->rows();
  LogInfo("indexed ", Count(rows, "row"), " in ", Count(live.files_size(), "file"));
  if (!live.job().train().has_epochs()) return OkStatus();
  for (const std::string& text : IdleSettings(live, rows)) run.reports.Warn(text);
  return OkStatus();
}

}  // namespace oarlock::phase
