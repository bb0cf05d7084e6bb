#include <deque>

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include "rpc/frame_codec.h"
#include "rpc/grpc_common.h"
#include "rpc/link_errors.h"
#include "rpc/master_api.h"

namespace oarlock {
namespace {

// Both ends handle the frames of this method as bytes: see frame_codec.h.
constexpr const char* kExchangeMethod = "/oarlock.pb.PserverService/Exchange";

class Service final : public grpc::Service {
 public:
  Service(TableServer* tables, const Access& access, size_t frame_bytes)
      : tables_(tables), gate_(access), frame_bytes_(frame_bytes) {
    AddMethod(new grpc::internal::RpcServiceMethod(
        kExchangeMethod, grpc::internal::RpcMethod::BIDI_STREAMING,
        new grpc::internal::BidiStreamingHandler<Service, grpc::ByteBuffer, grpc::ByteBuffer>(
            &Service::Exchange, this)));
  }
  Gate& gate() { return gate_; }

 private:
  using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  grpc::Status Exchange(grpc::ServerContext* context, Stream* stream) const {
    if (grpc::Status admitted = gate_.Admit(*context); !admitted.ok()) return admitted;
    const StillWanted wanted = [context] {
      return context->IsCancelled() ? absl::AbortedError("the trainer has gone") : OkStatus();
    };
    ReceivedCall received;
    CallData data;
    pb::Frame head;
    const auto reply = [&](const Status& status) {
      head.Clear();
      if (status.ok()) {
        WriteReplyHead(received.envelope(), head);
        data.StartReply(received.envelope());
      } else {
        *head.mutable_failure() = ToFailure(status);
        data.Clear();
      }
      while (stream->Write(EncodeFrame(head, data, frame_bytes_)) && !data.done()) {
      }
    };
    for (grpc::ByteBuffer bytes; !head.has_failure() && stream->Read(&bytes);) {
      const Status status = Receive(*stream, bytes, received, data);
      status.ok() ? tables_->ServeRemote(received.envelope(), wanted, reply) : reply(status);
    }
    return grpc::Status::OK;
  }

  // `bytes` is the call's first frame.
  static Status Receive(Stream& stream, grpc::ByteBuffer& bytes, ReceivedCall& received,
                        CallData& data) {
    const auto start = [&](const pb::Frame& head) -> Status {
      if (!head.has_call()) return Mistake("a call must start with a header");
      OARLOCK_TRY(received.Reset(head.call()));
      data.StartRequest(received.envelope());
      return OkStatus();
    };
    OARLOCK_TRY(DecodeFrame(bytes, start, data));
    while (!data.done()) {
      if (!stream.Read(&bytes)) return Mistake("a call has less data than its header says");
      OARLOCK_TRY(DecodeFrame(bytes, [](const pb::Frame&) { return OkStatus(); }, data));
    }
    return OkStatus();
  }

  TableServer* tables_;
  Gate gate_;
  size_t frame_bytes_;
};

// The stream to one pserver. It has one operation on the queue at a time, with itself as the tag.
class Link {
 public:
  Link(const std::string& address, const Access& access, size_t frame_bytes)
      : address_(address), frame_bytes_(frame_bytes), stub_(OpenChannel(address, access)) {
    ShowSecret(access, context_);
  }

  const std::string& address() const { return address_; }
  bool busy() const { return state_ != State::kIdle; }
  bool is_sending() const { return state_ == State::kConnecting || state_ == State::kWriting; }
  void Cancel() { context_.TryCancel(); }

  void Start(CallEnvelope& call, grpc::CompletionQueue& queue) {
    call_ = &call;
    data_.StartRequest(call);
    *head_.mutable_call() = HeaderOf(call);
    if (stream_ != nullptr) {
      Write();
      return;
    }
    state_ = State::kConnecting;
    stream_ = stub_.PrepareCall(&context_, kExchangeMethod, &queue);
    stream_->StartCall(this);
  }

  // The operation on the queue has ended. Starts the next, if the call needs one.
  Status Continue(bool ok) {
    const State ended = std::exchange(state_, State::kIdle);
    if (!ok) return ConnectionFailed();
    if (ended == State::kReading) {
      const auto on_head = [this](const pb::Frame& head) {
        ReadReplyHead(head, *call_);
        return ToStatus(head.failure());
      };
      OARLOCK_TRY(DecodeFrame(reply_, on_head, data_));
      if (!data_.done()) Read();
      return OkStatus();
    }
    if (ended == State::kWriting) head_.clear_call();
    if (ended == State::kConnecting || !data_.done()) {
      Write();
    } else {
      data_.StartReply(*call_);
      Read();
    }
    return OkStatus();
  }

 private:
  enum class State : uint8_t { kIdle, kConnecting, kWriting, kReading };

  void Write() {
    state_ = State::kWriting;
    stream_->Write(EncodeFrame(head_, data_, frame_bytes_), this);
  }

  void Read() {
    state_ = State::kReading;
    stream_->Read(&reply_, this);
  }

  std::string address_;
  size_t frame_bytes_;
  grpc::GenericStub stub_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  State state_ = State::kIdle;
  CallEnvelope* call_ = nullptr;
  CallData data_;
  pb::Frame head_;
  grpc::ByteBuffer reply_;
};

class Transport final : public TableTransport {
 public:
  Transport(const std::vector<std::string>& addresses, const Access& access, double timeout_seconds,
            StillWanted wanted, size_t frame_bytes)
      : timeout_seconds_(timeout_seconds), wanted_(std::move(wanted)) {
    for (const std::string& address : addresses) links_.emplace_back(address, access, frame_bytes);
  }

  ~Transport() override {
    for (Link& link : links_) link.Cancel();
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

  Status Send(std::span<CallEnvelope* const> calls) override {
    OARLOCK_CHECK(calls.size() == links_.size());
    OARLOCK_TRY(status_);
    for (size_t i = 0; i < calls.size(); ++i) links_[i].Start(*calls[i], queue_);
    return status_ = RunWhileAny(&Link::is_sending);
  }

  Status Receive() override {
    OARLOCK_TRY(status_);
    return status_ = RunWhileAny(&Link::busy);
  }

 private:
  Status RunWhileAny(bool (Link::*is_due)() const) {
    const auto deadline = SecondsFromNow(timeout_seconds_);
    for (auto due = std::ranges::count_if(links_, is_due); due > 0;) {
      void* tag = nullptr;
      bool ok = false;
      if (queue_.AsyncNext(&tag, &ok, SecondsFromNow(kLinkPollSeconds)) ==
          grpc::CompletionQueue::GOT_EVENT) {
        Link& link = *static_cast<Link*>(tag);
        const bool was_due = (link.*is_due)();
        OARLOCK_TRY(BlamePserver(link.address(), link.Continue(ok)));
        due -= was_due && !(link.*is_due)() ? 1 : 0;
        continue;
      }
      OARLOCK_TRY(wanted_());
      if (std::chrono::system_clock::now() < deadline) continue;
      return BlamePserver(std::ranges::find_if(links_, is_due)->address(),
                          NoAnswerIn(timeout_seconds_));
    }
    return OkStatus();
  }

  double timeout_seconds_;
  StillWanted wanted_;
  grpc::CompletionQueue queue_;
  std::deque<Link> links_;
  Status status_;
};

}  // namespace

StatusOr<std::unique_ptr<RpcServer>> ServeTables(TableServer* tables, const std::string& listen,
                                                 const Access& access, size_t frame_bytes) {
  auto service = std::make_unique<Service>(tables, access, frame_bytes);
  Gate& gate = service->gate();
  return gate.Serve(std::move(service), listen);
}

std::unique_ptr<TableTransport> ConnectTables(const std::vector<std::string>& addresses,
                                              const Access& access, double timeout_seconds,
                                              StillWanted wanted, size_t frame_bytes) {
  return std::make_unique<Transport>(addresses, access, timeout_seconds, std::move(wanted),
                                     frame_bytes);
}

}  // namespace oarlock
