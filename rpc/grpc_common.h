// Channel and server settings. Only this folder's sources include this.
#pragma once

#include <chrono>

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/service_type.h>

#include "rpc/grpc.h"

namespace oarlock {

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address);

StatusOr<std::unique_ptr<RpcServer>> StartServer(std::unique_ptr<grpc::Service> service,
                                                 const std::string& listen);

inline std::chrono::system_clock::time_point SecondsFromNow(double seconds) {
  return std::chrono::system_clock::now() +
         std::chrono::microseconds(static_cast<int64_t>(seconds * 1e6));
}

}  // namespace oarlock
