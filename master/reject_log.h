#pragma once

#include <memory>
#include <string>

#include "base/storage.h"
#include "data/bad_rows.h"
#include "proto/data.pb.h"

namespace oarlock {

using DataFiles = google::protobuf::RepeatedPtrField<pb::DataFile>;

// rejected.tsv. A checkpoint records its length, and a replay cuts it back to that, so that each
// row is listed once.
class RejectLog {
 public:
  RejectLog(Storage* storage, std::string path, BadRowLimit limit)
      : storage_(storage), path_(std::move(path)), limit_(std::move(limit)) {}

  Status Rewind(int64_t bytes);
  // Lists the rows, and counts them in `files`. A Mistake once a file has too many.
  Status Add(const google::protobuf::RepeatedPtrField<pb::Rejection>& rows, DataFiles& files);
  // Returns the length.
  StatusOr<int64_t> Sync();

 private:
  Storage* storage_;
  std::string path_;
  BadRowLimit limit_;
  std::unique_ptr<FileWriter> file_;
  int64_t bytes_ = 0;
};

int64_t RowsRejected(const DataFiles& files);

}  // namespace oarlock
