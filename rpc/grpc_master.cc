#include <set>

#include <absl/functional/function_ref.h>

#include "base/mutex.h"
#include "proto/services.grpc.pb.h"
#include "rpc/grpc_common.h"
#include "rpc/master_api.h"

namespace oarlock {
namespace {

class Service final : public pb::MasterService::Service {
 public:
  Service(MasterApi* master, const Access& access) : master_(master), gate_(access) {}
  Gate& gate() { return gate_; }

#define OARLOCK_HANDLER(Method, Request, Reply)                                                   \
  grpc::Status Method(grpc::ServerContext* context, const pb::Request* request, pb::Reply* reply) \
      override {                                                                                  \
    const grpc::Status admitted = gate_.Admit(*context);                                          \
    return admitted.ok() ? Answer(master_->Method(*request), *reply) : admitted;                  \
  }
  OARLOCK_MASTER_METHODS(OARLOCK_HANDLER)

 private:
  template <typename Reply>
  static grpc::Status Answer(StatusOr<Reply> result, Reply& reply) {
    if (result.ok()) reply = std::move(*result);
    return {static_cast<grpc::StatusCode>(result.status().code()), Message(result.status())};
  }

  MasterApi* master_;
  Gate gate_;
};

class Server final : public RpcServer {
 public:
  Server(std::unique_ptr<Service> service, OpenPort port)
      : service_(std::move(service)), port_(std::move(port)) {}
  ~Server() override { port_.Close(); }

  const std::string& address() const override { return port_.address; }

 private:
  std::unique_ptr<Service> service_;
  OpenPort port_;
};

class Client final : public RemoteMaster {
 public:
  Client(const std::string& address, Access access, double timeout_seconds)
      : access_(std::move(access)), timeout_seconds_(timeout_seconds) {
    MoveTo(address);
  }

#define OARLOCK_STUB(Method, Request, Reply)                        \
  StatusOr<pb::Reply> Method(const pb::Request& request) override { \
    return Call(&Stub::Method, request);                            \
  }
  OARLOCK_MASTER_METHODS(OARLOCK_STUB)

  bool IsOutOfReach() const override {
    const MutexLock lock(&mutex_);
    return std::chrono::system_clock::now() > trusted_until_;
  }

  void MoveTo(const std::string& address) override {
    const MutexLock lock(&mutex_);
    if (stub_ != nullptr && address == address_) return;
    address_ = address;
    Connect();
    for (grpc::ClientContext* call : calls_) call->TryCancel();
  }

 private:
  using Stub = pb::MasterService::Stub;

  void Connect() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    constexpr double kRenewSeconds = 1;
    stub_ = std::make_shared<Stub>(OpenChannel(address_, access_));
    renew_after_ = SecondsFromNow(kRenewSeconds);
  }

  template <typename Request, typename Reply>
  StatusOr<Reply> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
                       const Request& request) {
    Reply reply;
    OARLOCK_TRY(Run([&](Stub& stub, grpc::ClientContext* context) {
      return (stub.*method)(context, request, &reply);
    }));
    return reply;
  }

  Status Run(absl::FunctionRef<grpc::Status(Stub&, grpc::ClientContext*)> call) {
    constexpr double kTrustSeconds = 0.5;
    grpc::ClientContext context;
    context.set_deadline(SecondsFromNow(timeout_seconds_));
    ShowSecret(access_, context);
    MutexLock lock(&mutex_);
    const std::shared_ptr<Stub> stub = stub_;
    const std::string address = address_;
    calls_.insert(&context);
    lock.Unlock();
    const grpc::Status status = call(*stub, &context);
    lock.Lock();
    calls_.erase(&context);
    trusted_until_ = SecondsFromNow(status.ok() ? kTrustSeconds : 0);
    if (status.ok()) return OkStatus();
    auto code = static_cast<StatusCode>(status.error_code());
    // The master gives neither of these: they come from a connection that broke in mid-call.
    if (code == StatusCode::kCancelled || code == StatusCode::kUnknown)
      code = StatusCode::kUnavailable;
    // A channel waits ever longer before it looks a name up again, and a new one does so at once.
    const bool is_lost = code == StatusCode::kUnavailable || code == StatusCode::kDeadlineExceeded;
    if (is_lost && stub == stub_ && std::chrono::system_clock::now() > renew_after_) Connect();
    return Error(code, "the master at ", address, ": ", status.error_message());
  }

  Access access_;
  double timeout_seconds_;
  mutable Mutex mutex_;
  std::string address_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<Stub> stub_ ABSL_GUARDED_BY(mutex_);
  std::set<grpc::ClientContext*> calls_ ABSL_GUARDED_BY(mutex_);
  std::chrono::system_clock::time_point trusted_until_ ABSL_GUARDED_BY(mutex_);
  std::chrono::system_clock::time_point renew_after_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

StatusOr<std::unique_ptr<RpcServer>> ServeMaster(MasterApi* master, const std::string& listen,
                                                 const Access& access) {
  auto service = std::make_unique<Service>(master, access);
  grpc::ServerBuilder builder;
  builder.RegisterService(service.get());
  OARLOCK_ASSIGN(OpenPort port, service->gate().Open(builder, listen));
  return std::make_unique<Server>(std::move(service), std::move(port));
}

std::unique_ptr<RemoteMaster> ConnectMaster(const std::string& address, const Access& access,
                                            double timeout_seconds) {
  return std::make_unique<Client>(address, access, timeout_seconds);
}

}  // namespace oarlock
