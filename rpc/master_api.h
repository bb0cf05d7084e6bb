#pragma once

#include "base/status.h"
#include "proto/master.pb.h"

namespace oarlock {

// Raised when roles of different releases can no longer work together.
inline constexpr int kProtocolVersion = 1;

// The master as others see it: the class itself, a lock around it, or a gRPC stub.
//
// A call with a Caller fails with kNotFound if this master does not know it, which asks it to join
// again, and with kPermissionDenied if another process has taken its place.
class MasterApi {
 public:
  virtual ~MasterApi() = default;

  virtual StatusOr<pb::JoinReply> Join(const pb::JoinRequest& request) = 0;
  virtual StatusOr<pb::HeartbeatReply> Heartbeat(const pb::HeartbeatRequest& request) = 0;
  virtual StatusOr<pb::Task> NextTask(const pb::Caller& caller) = 0;
  virtual StatusOr<pb::Empty> FinishTask(const pb::TaskResult& result) = 0;
  virtual StatusOr<pb::DealReply> Deal(const pb::DealRequest& request) = 0;
  virtual StatusOr<pb::Empty> Reject(const pb::RejectRequest& request) = 0;
  virtual StatusOr<pb::RendezvousReply> Rendezvous(const pb::RendezvousRequest& request) = 0;
  virtual StatusOr<pb::Empty> Stop(const pb::StopRequest& request) = 0;
  virtual StatusOr<pb::JobStatus> GetStatus(const pb::Empty& request) = 0;
};

inline pb::Failure ToFailure(const Status& status) {
  pb::Failure failure;
  failure.set_code(static_cast<int>(status.code()));
  failure.set_message(Message(status));
  return failure;
}

inline Status ToStatus(const pb::Failure& failure) {
  return {static_cast<StatusCode>(failure.code()), failure.message()};
}

inline std::string RoleName(pb::Role role) { return FoldCase(pb::Role_Name(role)); }

}  // namespace oarlock
