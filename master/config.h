// What a master is started with. It calls the functions here outside its lock, one at a time.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/files/partitions.h"
#include "master/roster.h"

namespace oarlock {

// The checkpoint that a new job takes its first values from.
struct WarmStart {
  std::string checkpoint_dir;
  pb::Manifest manifest;
  // Looks the parent up anew. If it is running, it may have removed that checkpoint by now.
  std::function<StatusOr<pb::Manifest>()> find_again;
};

struct MasterConfig {
  std::string job_dir;
  pb::Job job;
  // Used only for a new job: a resumed one keeps its program and its list of files.
  pb::Model model;
  std::vector<std::string> train_files;
  std::vector<std::string> eval_files;
  Sizes sizes;
  // Builds the program anew once a study of the rows has completed the job. Without it there is no
  // study, and what that would choose keeps its plain default.
  std::function<StatusOr<pb::Model>(const pb::Job&)> build_model;
  // Is given the job and its program once its rows have decided what was left open. May be null.
  std::function<Status(const pb::Job&, const pb::Model&)> record_job;
  std::optional<WarmStart> parent;
  // For a job that goes by partition, in place of `train_files`: the files of an entry.
  std::function<StatusOr<std::vector<std::string>>(const std::string&)> list_files;
  // Gives a manifest's files and partitions the paths that they have now, and returns the
  // partitions that are to follow them.
  std::function<StatusOr<std::vector<NextPartition>>(pb::Manifest&)> follow_data =
      [](pb::Manifest&) { return std::vector<NextPartition>(); };
  std::vector<std::string> warnings;  // For the summary.
};

}  // namespace oarlock
