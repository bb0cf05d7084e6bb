#pragma once

#include "base/status.h"
#include "proto/master.pb.h"

namespace oarlock {

// All roles of a job are of one release. Raising this also tells builds between releases apart.
inline constexpr int kProtocolVersion = 5;

// Method, request and reply.
#define OARLOCK_MASTER_METHODS(X)                   \
  X(Join, JoinRequest, JoinReply)                   \
  X(Heartbeat, HeartbeatRequest, HeartbeatReply)    \
  X(NextTask, Caller, Task)                         \
  X(FinishTask, TaskResult, Empty)                  \
  X(Deal, DealRequest, DealReply)                   \
  X(Reject, RejectRequest, Empty)                   \
  X(KeepIds, IdsRequest, Empty)                     \
  X(Rendezvous, RendezvousRequest, RendezvousReply) \
  X(Lease, LeaseRequest, Batches)                   \
  X(Commit, CommitRequest, CommitReply)             \
  X(Scale, ScaleRequest, Empty)                     \
  X(Stop, StopRequest, Empty)                       \
  X(GetStatus, Empty, JobStatus)

// The master as others see it: the class itself, a lock around it, or a gRPC stub.
//
// A call with a Caller fails with kNotFound if this master does not know it, which asks it to join
// again, and with kPermissionDenied if another process has taken its place.
class MasterApi {
 public:
  virtual ~MasterApi() = default;

#define OARLOCK_DECLARE(Method, Request, Reply) \
  virtual StatusOr<pb::Reply> Method(const pb::Request& request) = 0;
  OARLOCK_MASTER_METHODS(OARLOCK_DECLARE)
#undef OARLOCK_DECLARE
};

// Sends every call through Derived::Forward(&MasterApi::Method, request).
template <typename Derived>
class MasterForwarder : public MasterApi {
 public:
#define OARLOCK_FORWARD(Method, Request, Reply)                               \
  StatusOr<pb::Reply> Method(const pb::Request& request) override {           \
    return static_cast<Derived*>(this)->Forward(&MasterApi::Method, request); \
  }
  OARLOCK_MASTER_METHODS(OARLOCK_FORWARD)
#undef OARLOCK_FORWARD
};

// A master in another process, which may come back at another address. Thread-safe.
class RemoteMaster : public MasterApi {
 public:
  // Whether the last call failed, or none has been answered for a while.
  virtual bool IsOutOfReach() const = 0;
  // Calls under way fail as unavailable, unless the address is the same.
  virtual void MoveTo(const std::string& address) = 0;
};

// The index of the pserver inside the master's process, in a job with no other.
inline constexpr int kMastersPserver = 1 << 20;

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
