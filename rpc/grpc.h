// The master and the pservers over gRPC. gRPC's own headers stay behind this one.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rpc/access.h"
#include "rpc/table_server.h"

namespace oarlock {

class MasterApi;
class RemoteMaster;

// Serves until it is destroyed, gRPC's health checks too. It owns the port and the threads that
// run the calls. The destructor cancels the calls under way and waits for them, so none of them may
// destroy it. Any thread may ask for the address.
class RpcServer {
 public:
  virtual ~RpcServer() = default;
  // HOST:PORT, as peers can reach it.
  virtual const std::string& address() const = 0;
};

// `listen` is HOST:PORT, where port 0 takes a free one. What is served must be thread-safe, and
// must outlive the server.
StatusOr<std::unique_ptr<RpcServer>> ServeMaster(MasterApi* master, const std::string& listen,
                                                 const Access& access);

// At most `threads` threads serve all trainers. Data travels in frames of at most `frame_bytes`.
inline constexpr size_t kFrameBytes = size_t{1} << 20;
StatusOr<std::unique_ptr<RpcServer>> ServeTables(TableServer* tables, const std::string& listen,
                                                 const Access& access, int threads,
                                                 size_t frame_bytes = kFrameBytes);

// Each call fails with a transient error if it has no answer within `timeout_seconds`.
std::unique_ptr<RemoteMaster> ConnectMaster(const std::string& address, const Access& access,
                                            double timeout_seconds);

// Connects at the first exchange. One that takes longer than `timeout_seconds` fails.
std::unique_ptr<TableTransport> ConnectTables(const std::vector<std::string>& addresses,
                                              const Access& access, double timeout_seconds,
                                              StillWanted wanted, size_t frame_bytes = kFrameBytes);

}  // namespace oarlock
