#include "master/reject_log.h"

namespace oarlock {

Status RejectLog::Add(const Rows& rows, DataFiles& files) {
  std::string lines;
  Status within_limit;
  for (const pb::Rejection& row : rows) {
    if (row.file() < 0 || row.file() >= files.size()) {
      return Error(StatusCode::kInternal, "a trainer rejected a row of unknown file ", row.file());
    }
    pb::DataFile& file = files[row.file()];
    file.set_rows_rejected(file.rows_rejected() + 1);
    if (row.is_positive()) {
      file.set_positives_rejected(file.positives_rejected() + 1);
    } else if (row.has_is_positive()) {
      file.set_negatives_rejected(file.negatives_rejected() + 1);
    }
    lines += Cat(Escape(file.path()), "\t", row.line(), "\t", row.reason(), "\n");
    within_limit.Update(limit_.Check(file.path(), file.rows(), file.rows_rejected(),
                                     Cat(row.line(), ": ", row.reason(), ". See ", path_)));
  }
  if (!lines.empty()) append_(std::move(lines));
  return within_limit;
}

void RejectLog::Defer(int64_t step, int trainer, const Rows& rows) {
  if (step >= added_steps_) deferred_[{step, trainer}] = rows;
}

Status RejectLog::AddDeferred(int64_t steps, DataFiles& files) {
  added_steps_ = std::max(added_steps_, steps);
  while (!deferred_.empty() && deferred_.begin()->first.first < steps) {
    OARLOCK_TRY(Add(deferred_.extract(deferred_.begin()).mapped(), files));
  }
  return OkStatus();
}

void RejectLog::DropDeferred(int64_t steps) {
  deferred_.clear();
  added_steps_ = steps;
}

int64_t RowsRejected(const DataFiles& files) {
  int64_t rows = 0;
  for (const pb::DataFile& file : files) rows += file.rows_rejected();
  return rows;
}

}  // namespace oarlock
