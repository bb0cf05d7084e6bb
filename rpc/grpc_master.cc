#include "proto/services.grpc.pb.h"
#include "rpc/grpc_common.h"
#include "rpc/master_api.h"

namespace oarlock {
namespace {

#define OARLOCK_MASTER_METHODS(X)                   \
  X(Join, JoinRequest, JoinReply)                   \
  X(Heartbeat, HeartbeatRequest, HeartbeatReply)    \
  X(NextTask, Caller, Task)                         \
  X(FinishTask, TaskResult, Empty)                  \
  X(Deal, DealRequest, DealReply)                   \
  X(Reject, RejectRequest, Empty)                   \
  X(Rendezvous, RendezvousRequest, RendezvousReply) \
  X(Stop, StopRequest, Empty)                       \
  X(GetStatus, Empty, JobStatus)

class Service final : public pb::MasterService::Service {
 public:
  explicit Service(MasterApi* master) : master_(master) {}

#define OARLOCK_HANDLER(Method, Request, Reply)                                           \
  grpc::Status Method(grpc::ServerContext*, const pb::Request* request, pb::Reply* reply) \
      override {                                                                          \
    return Answer(master_->Method(*request), *reply);                                     \
  }
  OARLOCK_MASTER_METHODS(OARLOCK_HANDLER)

 private:
  template <typename Reply>
  static grpc::Status Answer(StatusOr<Reply> result, Reply& reply) {
    if (result.ok()) reply = std::move(*result);
    return {static_cast<grpc::StatusCode>(result.status().code()), Message(result.status())};
  }

  MasterApi* master_;
};

class Client final : public MasterApi {
 public:
  Client(const std::string& address, double timeout_seconds)
      : address_(address), timeout_seconds_(timeout_seconds), stub_(OpenChannel(address)) {}

#define OARLOCK_STUB(Method, Request, Reply)                        \
  StatusOr<pb::Reply> Method(const pb::Request& request) override { \
    return Call(&Stub::Method, request);                            \
  }
  OARLOCK_MASTER_METHODS(OARLOCK_STUB)

 private:
  using Stub = pb::MasterService::Stub;

  template <typename Request, typename Reply>
  StatusOr<Reply> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
                       const Request& request) {
    grpc::ClientContext context;
    context.set_deadline(SecondsFromNow(timeout_seconds_));
    Reply reply;
    const grpc::Status status = (stub_.*method)(&context, request, &reply);
    if (status.ok()) return reply;
    auto code = static_cast<StatusCode>(status.error_code());
    // The master gives neither of these: they come from a connection that broke in mid-call.
    if (code == StatusCode::kCancelled || code == StatusCode::kUnknown)
      code = StatusCode::kUnavailable;
    return Error(code, "the master at ", address_, ": ", status.error_message());
  }

  std::string address_;
  double timeout_seconds_;
  Stub stub_;
};

}  // namespace

StatusOr<std::unique_ptr<RpcServer>> ServeMaster(MasterApi* master, const std::string& listen) {
  return StartServer(std::make_unique<Service>(master), listen);
}

std::unique_ptr<MasterApi> ConnectMaster(const std::string& address, double timeout_seconds) {
  return std::make_unique<Client>(address, timeout_seconds);
}

}  // namespace oarlock
