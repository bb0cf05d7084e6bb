#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/storage.h"
#include "data/features/bad_rows.h"
#include "proto/data.pb.h"

namespace oarlock {

using DataFiles = google::protobuf::RepeatedPtrField<pb::DataFile>;

inline std::string RejectedPath(const std::string& job_dir) { return job_dir + "/rejected.tsv"; }

// rejected.tsv. A checkpoint records its length, and a replay cuts it back to that, so that each
// row is listed once.
class RejectLog {
 public:
  using Rows = google::protobuf::RepeatedPtrField<pb::Rejection>;

  RejectLog(Storage* storage, std::string path, BadRowLimit limit)
      : storage_(storage), path_(std::move(path)), limit_(std::move(limit)) {}

  Status Rewind(int64_t bytes);
  // Lists the rows, and counts them in `files`. A Mistake once a file has too many.
  Status Add(const Rows& rows, DataFiles& files);
  Status Sync() { return file_ != nullptr ? file_->Sync() : OkStatus(); }
  int64_t bytes() const { return bytes_; }

  // Trainers read ahead, so their rows are held until their step is trained.
  void Hold(int64_t step, int trainer, const Rows& rows);
  // Adds those of the first `steps` steps.
  Status Settle(int64_t steps, DataFiles& files);
  // Training goes on after `steps` steps, and tells of later rows again.
  void DropHeld(int64_t steps);

 private:
  Storage* storage_;
  std::string path_;
  BadRowLimit limit_;
  std::unique_ptr<FileWriter> file_;
  int64_t bytes_ = 0;
  std::map<std::pair<int64_t, int>, Rows> held_;
  int64_t settled_steps_ = 0;
};

int64_t RowsRejected(const DataFiles& files);

}  // namespace oarlock
