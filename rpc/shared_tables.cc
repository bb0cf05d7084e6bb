// A trainer's first message is the secret. Each later one is a call: the size of its header, as
// text, with new memory if the old is too small. The memory holds the header and then the arrays.
// The answer is one byte, so that it is never empty, and then a Frame with no data.
#include "rpc/shared_tables.h"

#include <atomic>
#include <cstring>
#include <list>
#include <thread>

#include <absl/strings/numbers.h>

#include "base/clock.h"
#include "rpc/call_arrays.h"
#include "rpc/link_errors.h"
#include "rpc/local_socket.h"
#include "rpc/master_api.h"
#include "rpc/shared_memory.h"

namespace oarlock {
namespace {

constexpr char kBeforeSecret = '/';

size_t ArraysOffset(size_t header_bytes) {
  constexpr size_t kPageBytes = 4096;
  return (header_bytes / kPageBytes + 1) * kPageBytes;
}

// Serves one trainer on a thread of its own, until that trainer or this object goes.
class Session {
 public:
  Session(LocalSocket socket, TableServer* tables, const JobSecret* secret)
      : socket_(std::move(socket)), tables_(tables), thread_([this, secret] {
          const std::optional<LocalSocket::Message> hello = socket_.Receive();
          if (hello && secret->Matches(hello->text)) Serve();
          socket_.Shut();
          memory_.reset();
          has_ended_ = true;
        }) {}
  ~Session() { socket_.Shut(); }

  bool has_ended() const { return has_ended_; }

 private:
  void Serve() {
    const StillWanted wanted = [this] {
      return socket_.HasEnded() ? absl::AbortedError("the trainer has gone") : OkStatus();
    };
    CallEnvelope envelope;
    const auto reply = [&](const Status& status) {
      const pb::Frame head = ReplyHeadOf(envelope, status);
      if (!socket_.Send("=" + head.SerializeAsString())) socket_.Shut();
    };
    while (const std::optional<LocalSocket::Message> message = socket_.Receive()) {
      const Status status = Open(*message, envelope);
      status.ok() ? ServeOnThisThread(*tables_, envelope, wanted, reply) : reply(status);
    }
  }

  Status Open(const LocalSocket::Message& message, CallEnvelope& envelope) {
    if (message.lost_file) {
      memory_.reset();
      return absl::ResourceExhaustedError("it has too many open files; raise its ulimit -n");
    }
    if (message.file.valid()) {
      memory_.reset();
      OARLOCK_ASSIGN(memory_, SharedMemory::Map(message.file));
    }
    const std::span<char> memory = memory_ != nullptr ? memory_->bytes() : std::span<char>();
    uint32_t header_bytes = 0;
    pb::CallHeader header;
    if (!absl::SimpleAtoi(message.text, &header_bytes) || header_bytes >= memory.size() ||
        !header.ParseFromString(std::string(memory.data(), header_bytes))) {
      return Mistake("a call must start with a header");
    }
    OARLOCK_ASSIGN(const size_t bytes, BytesOfCall(header));
    if (ArraysOffset(header_bytes) + bytes > memory.size())
      return Mistake("a call has less data than its header says");
    envelope = PlaceCall(header, memory.data() + ArraysOffset(header_bytes));
    return OkStatus();
  }

  LocalSocket socket_;
  TableServer* tables_;
  std::unique_ptr<SharedMemory> memory_;
  std::atomic<bool> has_ended_ = false;
  std::jthread thread_;
};

class Server final : public RpcServer {
 public:
  Server(LocalSocket listener, const std::string& name, const std::string& secret,
         TableServer* tables)
      : listener_(std::move(listener)), address_(name + kBeforeSecret + secret) {
    secret_.Set(secret);
    thread_ = std::jthread([this, tables] {
      std::list<Session> sessions;
      while (std::optional<LocalSocket> caller = listener_.Accept()) {
        sessions.remove_if([](const Session& session) { return session.has_ended(); });
        sessions.emplace_back(*std::move(caller), tables, &secret_);
      }
    });
  }
  ~Server() override { listener_.Shut(); }

  const std::string& address() const override { return address_; }

 private:
  LocalSocket listener_;
  std::string address_;
  JobSecret secret_;
  std::jthread thread_;
};

void CopyArrays(std::span<const CallArray> to, std::span<const CallArray> from) {
  for (size_t i = 0; i < to.size(); ++i)
    std::memcpy(to[i].bytes.data(), from[i].bytes.data(), from[i].bytes.size());
}

class Transport final : public TableTransport {
 public:
  Transport(LocalSocket socket, std::string name, double timeout_seconds, StillWanted wanted)
      : socket_(std::move(socket)),
        name_(std::move(name)),
        timeout_seconds_(timeout_seconds),
        wanted_(std::move(wanted)) {}

  Status Send(std::span<CallEnvelope* const> calls) override {
    OARLOCK_CHECK(calls.size() == 1);
    call_ = calls[0];
    const pb::CallHeader header = HeaderOf(*call_);
    const size_t header_bytes = header.ByteSizeLong();
    OARLOCK_ASSIGN(size_t bytes, BytesOfCall(header));
    bytes += ArraysOffset(header_bytes);
    std::optional<Descriptor> file;
    if (memory_ == nullptr || memory_->bytes().size() < bytes) {
      // The number of distinct keys varies, and only pages that are written take memory.
      OARLOCK_ASSIGN(Descriptor larger, SharedMemory::CreateFile(2 * bytes));
      memory_.reset();
      OARLOCK_ASSIGN(memory_, SharedMemory::Map(file.emplace(std::move(larger))));
    }
    char* const memory = memory_->bytes().data();
    header.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(memory));
    shared_ = PlaceCall(header, memory + ArraysOffset(header_bytes));
    CopyArrays(RequestArrays(shared_), RequestArrays(*call_));
    if (socket_.Send(Cat(header_bytes), file ? &*file : nullptr)) return OkStatus();
    return BlamePserver(name_, ConnectionFailed());
  }

  Status Receive() override {
    SystemClock clock;
    for (const double deadline = clock.NowSeconds() + timeout_seconds_;
         !socket_.AwaitMessage(kLinkPollSeconds);) {
      OARLOCK_TRY(wanted_());
      if (clock.NowSeconds() > deadline) return BlamePserver(name_, NoAnswerIn(timeout_seconds_));
    }
    const std::optional<LocalSocket::Message> answer = socket_.Receive();
    pb::Frame head;
    if (!answer || !head.ParseFromString(answer->text.substr(1)))
      return BlamePserver(name_, ConnectionFailed());
    OARLOCK_TRY(BlamePserver(name_, ToStatus(head.failure())));
    ReadReplyHead(head, *call_);
    CopyArrays(ReplyArrays(*call_), ReplyArrays(shared_));
    return OkStatus();
  }

 private:
  LocalSocket socket_;
  std::string name_;
  double timeout_seconds_;
  StillWanted wanted_;
  std::unique_ptr<SharedMemory> memory_;
  CallEnvelope* call_ = nullptr;
  CallEnvelope shared_;  // The same call, with its arrays in `memory_`.
};

}  // namespace

StatusOr<std::unique_ptr<RpcServer>> ServeSharedTables(TableServer* tables) {
  OARLOCK_ASSIGN(const std::string random, JobSecret::Make());
  OARLOCK_ASSIGN(const std::string secret, JobSecret::Make());
  const std::string name = "oarlock-" + random;
  OARLOCK_ASSIGN(LocalSocket listener, LocalSocket::Listen(name));
  return std::make_unique<Server>(std::move(listener), name, secret, tables);
}

StatusOr<std::unique_ptr<TableTransport>> ConnectSharedTables(const std::string& local_address,
                                                              std::string name,
                                                              double timeout_seconds,
                                                              StillWanted wanted) {
  const size_t end = local_address.find(kBeforeSecret);
  if (end == std::string::npos) return absl::NotFoundError("it has no local address");
  // A limit or a sandbox that forbids this must show while the trainer can still choose gRPC.
  OARLOCK_TRY(SharedMemory::CreateFile(1).status());
  OARLOCK_ASSIGN(LocalSocket socket, LocalSocket::Connect(local_address.substr(0, end)));
  if (!socket.Send(local_address.substr(end + 1))) return ConnectionFailed();
  return std::make_unique<Transport>(std::move(socket), std::move(name), timeout_seconds,
                                     std::move(wanted));
}

}  // namespace oarlock
