#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/status.h"
#include "data/features/bad_rows.h"
#include "proto/data.pb.h"

namespace oarlock {

using DataFiles = google::protobuf::RepeatedPtrField<pb::DataFile>;

inline std::string RejectedPath(const std::string& job_dir) { return job_dir + "/rejected.tsv"; }

// Counts bad rows, holds them to their limit, and words the lines of rejected.tsv. A checkpoint
// records that file's length, and a replay cuts it back to that, so each row is listed once. Not
// thread-safe. The row that breaks the limit is counted and listed too.
class RejectLog {
 public:
  using Rows = google::protobuf::RepeatedPtrField<pb::Rejection>;

  // `append` is given the lines for the file at `path`.
  RejectLog(std::string path, BadRowLimit limit, std::function<void(std::string)> append)
      : path_(std::move(path)), limit_(std::move(limit)), append_(std::move(append)) {}

  // Lists the rows, and counts them in `files`. A Mistake once a file has too many.
  Status Add(const Rows& rows, DataFiles& files);

  // Trainers read ahead, so their rows wait until their step is trained.
  void Defer(int64_t step, int trainer, const Rows& rows);
  // Adds the deferred rows of the first `steps` steps.
  Status AddDeferred(int64_t steps, DataFiles& files);
  // Training goes on after `steps` steps, and tells of later rows again.
  void DropDeferred(int64_t steps);

 private:
  std::string path_;
  BadRowLimit limit_;
  std::function<void(std::string)> append_;
  std::map<std::pair<int64_t, int>, Rows> deferred_;  // By step and trainer.
  int64_t added_steps_ = 0;
};

int64_t RowsRejected(const DataFiles& files);

}  // namespace oarlock
