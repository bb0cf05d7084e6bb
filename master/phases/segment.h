// The phases that make a segment's files ready to be dealt.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "data/features/fit.h"
#include "master/phases/phase.h"

namespace oarlock::phase {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): see Defaults.

// Lists the next segment's files, and moves the job on to it.
struct Listing : Defaults {
  static constexpr bool kHasNothingToSave = true;

  Status Start(JobRun& run);
  Status Finish(JobRun& run) const;

  std::shared_ptr<DataSource::Paths> files;
};

// The trainers index the files of a split, each taking some more when it is done. The first
// training files also decide what the job's settings leave open.
struct Indexing : Defaults {
  static constexpr std::string_view kName = "indexing";
  static constexpr bool kHasNothingToSave = true;

  explicit Indexing(pb::Split split) : split(split) {}

  Status Start(JobRun& run);
  Status Accept(JobRun& run, Seat& seat, const pb::Task& task, const pb::TaskResult& result);
  Status Finish(JobRun& run);

  pb::Split split;
  DataSource::Paths paths;
  std::vector<pb::FileIndex> indexes;            // By file.
  std::map<int, std::deque<int>> files_to_give;  // By the trainer that has begun them, or -1.
  size_t most_at_once = 1;  // A task has a file for each of its trainer's threads, up to this.
  std::optional<Fitter> fitter;
  std::shared_ptr<DataSource::Paths> next_files;  // Null if no segment follows.

 private:
  void QueueTrainingFiles(JobRun& run);
  size_t MostFilesAtOnce(JobRun& run) const;
  void GiveNextFiles(JobRun& run, Seat& seat);
  Status FillOpenSettings(JobRun& run);
};

// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace oarlock::phase
