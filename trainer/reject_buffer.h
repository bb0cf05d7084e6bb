#pragma once

#include "engine/step/packed_batch.h"
#include "rpc/member.h"

namespace oarlock {

inline void AddRejections(const PackedBatch& batch,
                          google::protobuf::RepeatedPtrField<pb::Rejection>& rows) {
  for (const BadRow& row : batch.bad_rows) {
    pb::Rejection& rejection = *rows.Add();
    rejection.set_file(row.origin.file);
    rejection.set_line(row.origin.line);
    rejection.set_reason(row.reason);
    if (row.is_positive) rejection.set_is_positive(*row.is_positive);
  }
}

// Tells the master of one evaluation's bad rows, in groups, so that a batch seldom waits for it.
// Not thread-safe. After an error, the master may lack some of the rows.
class RejectBuffer {
 public:
  RejectBuffer(Member* member, Clock* clock, int64_t task) : member_(member), clock_(clock) {
    request_.set_task(task);
  }

  Status Add(const PackedBatch& batch) {
    constexpr int kMostRows = 1000;
    constexpr double kMostSeconds = 0.2;
    AddRejections(batch, *request_.mutable_rows());
    const bool due = request_.rows_size() >= kMostRows || request_.sequence() == 0 ||
                     clock_->NowSeconds() - sent_seconds_ > kMostSeconds;
    return due ? Flush() : OkStatus();
  }

  // Must succeed before the task does.
  Status Flush() {
    if (request_.rows().empty()) return OkStatus();
    request_.set_sequence(request_.sequence() + 1);
    OARLOCK_TRY(member_->Call(&MasterApi::Reject, request_).status());
    request_.clear_rows();
    sent_seconds_ = clock_->NowSeconds();
    return OkStatus();
  }

 private:
  Member* member_;
  Clock* clock_;
  pb::RejectRequest request_;
  double sent_seconds_ = 0;
};

}  // namespace oarlock
