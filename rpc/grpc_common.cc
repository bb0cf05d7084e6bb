#include "rpc/grpc_common.h"

#include <unistd.h>

#include <array>
#include <climits>

#include <absl/synchronization/mutex.h>

namespace oarlock {
namespace {

// The largest messages are a program with its list of files, and a file's index.
constexpr int kMostMessageBytes = 256 << 20;

// A step's data should pass without waiting for a window to grow, and in few system calls.
constexpr std::array<std::pair<const char*, int>, 5> kBulkSettings = {{
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kMostMessageBytes},
    {GRPC_ARG_HTTP2_BDP_PROBE, 1},
    {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 16 << 20},
    {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20},
    {GRPC_ARG_TCP_READ_CHUNK_SIZE, 256 << 10},
}};

class Server final : public RpcServer {
 public:
  Server(std::unique_ptr<grpc::Service> service, std::unique_ptr<grpc::Server> server,
         std::string address)
      : service_(std::move(service)), server_(std::move(server)), address_(std::move(address)) {}
  ~Server() override { server_->Shutdown(SecondsFromNow(0.2)); }

  const std::string& address() const override { return address_; }

 private:
  std::unique_ptr<grpc::Service> service_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
};

// Some builds of Abseil search for lock cycles on every lock, and gRPC takes many.
void SkipDeadlockDetection() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

std::string ReachableHost(const std::string& host) {
  std::array<char, HOST_NAME_MAX + 1> name{};
  const bool is_any = host == "0.0.0.0" || host == "[::]";
  return is_any && gethostname(name.data(), name.size() - 1) == 0 ? name.data() : host;
}

}  // namespace

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address) {
  SkipDeadlockDetection();
  grpc::ChannelArguments arguments;
  for (const auto& [key, value] : kBulkSettings) arguments.SetInt(key, value);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A restarted peer is found at once, and no channel inherits another's wait.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

StatusOr<std::unique_ptr<RpcServer>> StartServer(std::unique_ptr<grpc::Service> service,
                                                 const std::string& listen) {
  SkipDeadlockDetection();
  grpc::ServerBuilder builder;
  for (const auto& [key, value] : kBulkSettings) builder.AddChannelArgument(key, value);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  int port = 0;
  builder.AddListeningPort(listen, grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(service.get());
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr || port == 0) {
    return Error(StatusCode::kFailedPrecondition, "cannot listen on ", listen,
                 ": the port is taken, or the address is not this host's");
  }
  return std::make_unique<Server>(
      std::move(service), std::move(server),
      Cat(ReachableHost(listen.substr(0, listen.rfind(':'))), ":", port));
}

}  // namespace oarlock
