// Channel and server settings. Only this folder's sources include this.
#pragma once

#include <atomic>
#include <chrono>

#include <grpcpp/grpcpp.h>

#include "rpc/grpc.h"

namespace oarlock {

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address, const Access& access);
// Every call needs this before it starts.
void ShowSecret(const Access& access, grpc::ClientContext& context);

// A server that listens.
struct OpenPort {
  // Cancels the calls under way, and waits for them.
  void Close() const;

  std::unique_ptr<grpc::Server> server;
  std::string address;  // As in RpcServer.
};

// The way in to a service, each of whose methods must start with Admit. It owns a copy of the
// access settings. Call Open once; any thread may then call Admit. A refusal changes nothing, and
// a failed Open leaves nothing listening.
class Gate {
 public:
  explicit Gate(Access access) : access_(std::move(access)) {}
  grpc::Status Admit(const grpc::ServerContext& context) const;

  // `builder` has the service.
  StatusOr<OpenPort> Open(grpc::ServerBuilder& builder, const std::string& listen);

 private:
  Access access_;
  std::string host_;
  std::atomic<int> port_ = 0;
};

// A queue needs this before it is destroyed.
void ShutDownAndDrain(grpc::CompletionQueue& queue);

inline std::chrono::system_clock::time_point SecondsFromNow(double seconds) {
  return std::chrono::system_clock::now() +
         std::chrono::microseconds(static_cast<int64_t>(seconds * 1e6));
}

}  // namespace oarlock
