#include "rpc/grpc_common.h"

#include <unistd.h>

#include <array>
#include <climits>

#include <absl/strings/str_replace.h>
#include <absl/synchronization/mutex.h>

#include "rpc/endpoint.h"

namespace oarlock {
namespace {

// The largest messages are a program with its list of files, and a file's index.
constexpr int kMostMessageBytes = 256 << 20;
constexpr const char* kSecretKey = "oarlock-secret";

// A step's data should pass without waiting for a window to grow, and in few system calls.
constexpr std::array<std::pair<const char*, int>, 5> kBulkSettings = {{
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kMostMessageBytes},
    {GRPC_ARG_HTTP2_BDP_PROBE, 1},
    {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 16 << 20},
    {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 << 20},
    {GRPC_ARG_TCP_READ_CHUNK_SIZE, 256 << 10},
}};

// Some builds of Abseil search for lock cycles on every lock, and gRPC takes many.
void SkipDeadlockDetection() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

std::string ReachableHost(const std::string& host) {
  std::array<char, HOST_NAME_MAX + 1> name{};
  const bool is_any = host == "0.0.0.0" || host == "::";
  return is_any && gethostname(name.data(), name.size() - 1) == 0 ? name.data() : host;
}

std::shared_ptr<grpc::ServerCredentials> ServerCredentials(const std::optional<TlsIdentity>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->authority;
  options.pem_key_cert_pairs = {{tls->key, tls->certificate}};
  return grpc::SslServerCredentials(options);
}

// `peer` is as gRPC gives it, such as "ipv4:127.0.0.1:4000".
bool IsOwnUser(const std::string& peer, Endpoint server) {
  const std::optional<Endpoint> client = Endpoint::Parse(
      absl::StrReplaceAll(peer.substr(peer.find(':') + 1), {{"%5B", "["}, {"%5D", "]"}}));
  if (!client) return false;
  if (server.host == "localhost") server.host = client->host == "::1" ? "::1" : "127.0.0.1";
  return SocketOwner(*client, server) == geteuid();
}

}  // namespace

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address, const Access& access) {
  SkipDeadlockDetection();
  grpc::ChannelArguments arguments;
  for (const auto& [key, value] : kBulkSettings) arguments.SetInt(key, value);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A restarted peer is found at once, and no channel inherits another's wait.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  if (!access.tls)
    return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  arguments.SetSslTargetNameOverride(kCertifiedName);
  const TlsIdentity& tls = *access.tls;
  return grpc::CreateCustomChannel(
      address, grpc::SslCredentials({tls.authority, tls.key, tls.certificate}), arguments);
}

void ShowSecret(const Access& access, grpc::ClientContext& context) {
  if (access.secret != nullptr) context.AddMetadata(kSecretKey, access.secret->Get());
}

grpc::Status Gate::Admit(const grpc::ServerContext& context) const {
  if (access_.secret == nullptr) return grpc::Status::OK;
  if (port_ == 0) return {grpc::StatusCode::UNAVAILABLE, "it is still starting"};
  const auto shown = context.client_metadata().find(kSecretKey);
  if ((shown != context.client_metadata().end() &&
       access_.secret->Matches({shown->second.data(), shown->second.size()})) ||
      IsOwnUser(context.peer(), {host_, port_.load()})) {
    return grpc::Status::OK;
  }
  return {
      grpc::StatusCode::UNAUTHENTICATED,
      "the job is another user's; only those who can read the secret in its folder may call it"};
}

StatusOr<OpenPort> Gate::Open(grpc::ServerBuilder& builder, const std::string& listen) {
  const std::optional<Endpoint> wanted = Endpoint::Parse(listen);
  if (!wanted) return Mistake("cannot listen on ", Quote(listen), ": it is not HOST:PORT");
  host_ = wanted->host;
  SkipDeadlockDetection();
  grpc::EnableDefaultHealthCheckService(true);
  for (const auto& [key, value] : kBulkSettings) builder.AddChannelArgument(key, value);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  int port = 0;
  builder.AddListeningPort(wanted->ToString(), ServerCredentials(access_.tls), &port);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr || port == 0) {
    return Error(StatusCode::kAlreadyExists, "cannot listen on ", listen,
                 ": the port is taken, or the address is not this host's");
  }
  port_ = port;
  return OpenPort{std::move(server), Endpoint{ReachableHost(host_), port}.ToString()};
}

void OpenPort::Close() const { server->Shutdown(SecondsFromNow(0.2)); }

void ShutDownAndDrain(grpc::CompletionQueue& queue) {
  queue.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue.Next(&tag, &ok)) {
  }
}

}  // namespace oarlock
