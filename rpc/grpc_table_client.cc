#include <deque>

#include <grpcpp/generic/generic_stub.h>

#include "rpc/frame_codec.h"
#include "rpc/grpc_common.h"
#include "rpc/link_errors.h"
#include "rpc/master_api.h"

namespace oarlock {
namespace {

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
    ShutDownAndDrain(queue_);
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

std::unique_ptr<TableTransport> ConnectTables(const std::vector<std::string>& addresses,
                                              const Access& access, double timeout_seconds,
                                              StillWanted wanted, size_t frame_bytes) {
  return std::make_unique<Transport>(addresses, access, timeout_seconds, std::move(wanted),
                                     frame_bytes);
}

}  // namespace oarlock
