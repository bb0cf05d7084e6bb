#include "master/reject_log.h"

namespace oarlock {

Status RejectLog::Rewind(int64_t bytes) {
  OARLOCK_ASSIGN(file_, storage_->Write(path_, bytes));
  bytes_ = storage_->Stat(path_).value_or(FileInfo()).bytes;
  return OkStatus();
}

Status RejectLog::Add(const google::protobuf::RepeatedPtrField<pb::Rejection>& rows,
                      DataFiles& files) {
  std::string lines;
  Status within_limit;
  for (const pb::Rejection& row : rows) {
    if (row.file() < 0 || row.file() >= files.size()) {
      return Error(StatusCode::kInternal, "a trainer rejected a row of unknown file ", row.file());
    }
    pb::DataFile& file = files[row.file()];
    file.set_rows_rejected(file.rows_rejected() + 1);
    lines += Cat(Escape(file.path()), "\t", row.line(), "\t", row.reason(), "\n");
    within_limit.Update(limit_.Check(file.path(), file.rows(), file.rows_rejected(),
                                     Cat(row.line(), ": ", row.reason(), ". See ", path_)));
  }
  OARLOCK_TRY(file_->Append(lines));
  bytes_ += std::ssize(lines);
  return within_limit;
}

StatusOr<int64_t> RejectLog::Sync() {
  OARLOCK_TRY(file_->Sync());
  return bytes_;
}

int64_t RowsRejected(const DataFiles& files) {
  int64_t rows = 0;
  for (const pb::DataFile& file : files) rows += file.rows_rejected();
  return rows;
}

}  // namespace oarlock
