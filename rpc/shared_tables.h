// A pserver's calls from trainers of the same host and user, through memory that both processes
// map. The pserver works on a call's arrays where they lie. A Unix socket carries that memory's
// descriptor, says when a call or its answer is ready, and tells each end of the other's death.
//
// A local address is a socket's name and a secret, both random. The master passes it on to the
// job's members only. The socket is abstract, so it exists only in the pserver's network
// namespace.
#pragma once

#include <memory>
#include <string>

#include "rpc/grpc.h"

namespace oarlock {

// The server's address is the local address. `tables` must outlive it.
StatusOr<std::unique_ptr<RpcServer>> ServeSharedTables(TableServer* tables);

// A transport to one pserver, which errors call `name`. It fails at once if that pserver is on
// another host or is another user's, or if this process cannot share memory.
StatusOr<std::unique_ptr<TableTransport>> ConnectSharedTables(const std::string& local_address,
                                                              std::string name,
                                                              double timeout_seconds,
                                                              StillWanted wanted);

}  // namespace oarlock
