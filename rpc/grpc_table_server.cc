// A few threads serve all trainers, each from a queue of events. With a thread for each trainer,
// sleeping and waking would cost as much as the rest of a call.
#include <list>
#include <thread>

#include <grpcpp/alarm.h>
#include <grpcpp/generic/async_generic_service.h>

#include "rpc/frame_codec.h"
#include "rpc/grpc_common.h"
#include "rpc/table_server.h"

namespace oarlock {
namespace {

// What all sessions of a server share.
struct Shared {
  TableServer* tables;
  Gate gate;
  size_t frame_bytes;
  grpc::AsyncGenericService service;
};

// One trainer's stream, from before it is accepted until it has ended. Only its queue's thread may
// call it, except for OnAnswer. It has one operation under way at a time, and beside that waits for
// the stream's end.
class Session final : public AnswerListener {
 public:
  // What the queue gives back.
  struct Tag {
    Session* session;
    bool is_stream_end;
  };

  Session(Shared* shared, grpc::ServerCompletionQueue* queue) : shared_(shared), queue_(queue) {
    context_.AsyncNotifyWhenDone(&stream_end_);
    shared->service.RequestCall(&context_, &stream_, queue, queue, &operation_);
  }

  bool is_accepting() const { return state_ == State::kAccepting; }
  // Whether the queue has no more events for it.
  bool has_ended() const { return state_ == State::kIdle && has_stream_ended_; }

  void Handle(const Tag& tag, bool ok) {
    if (tag.is_stream_end) return OnStreamEnd();
    switch (std::exchange(state_, State::kIdle)) {
      case State::kAccepting:
        return OnAccepted(ok);
      case State::kReading:
        return OnRead(ok);
      case State::kWaiting:
        if (is_in_pserver_) Reply(ResultOf(received_.envelope()));
        return;
      case State::kWriting:
        return OnWritten(ok);
      case State::kFinishing:
      case State::kIdle:
        return;
    }
  }

  void OnAnswer() override { alarm_.Set(queue_, gpr_time_0(GPR_CLOCK_MONOTONIC), &operation_); }

 private:
  enum class State : uint8_t { kAccepting, kReading, kWaiting, kWriting, kFinishing, kIdle };

  void OnAccepted(bool ok) {
    if (!ok) {
      has_stream_ended_ = true;  // gRPC reports no end for a stream that never began.
      return;
    }
    if (context_.method() != kExchangeMethod) return Finish({grpc::StatusCode::UNIMPLEMENTED, ""});
    const grpc::Status admitted = shared_->gate.Admit(context_);
    admitted.ok() ? Read() : Finish(admitted);
  }

  void OnRead(bool ok) {
    const bool is_first = data_.done();
    if (!ok) {
      return is_first ? Finish(grpc::Status::OK)
                      : Reply(Mistake("a call has less data than its header says"));
    }
    const auto on_head = [&](const pb::Frame& head) { return is_first ? Open(head) : OkStatus(); };
    if (const Status status = DecodeFrame(frame_, on_head, data_); !status.ok())
      return Reply(status);
    if (!data_.done()) return Read();
    if (has_stream_ended_) return;
    state_ = State::kWaiting;
    is_in_pserver_ = true;
    shared_->tables->Begin(received_.envelope(), this);
  }

  Status Open(const pb::Frame& head) {
    if (!head.has_call()) return Mistake("a call must start with a header");
    OARLOCK_TRY(received_.Reset(head.call()));
    data_.StartRequest(received_.envelope());
    return OkStatus();
  }

  void Reply(const Status& status) {
    head_ = ReplyHeadOf(received_.envelope(), status);
    status.ok() ? data_.StartReply(received_.envelope()) : data_.Clear();
    Write();
  }

  void OnWritten(bool ok) {
    if (ok && !data_.done()) return Write();
    ok && !head_.has_failure() ? Read() : Finish(grpc::Status::OK);
    LeavePserver();
  }

  void OnStreamEnd() {
    has_stream_ended_ = true;
    if (state_ != State::kWaiting) return;
    LeavePserver();
    // A call that was answered meanwhile has its alarm on the queue.
    if (!received_.envelope().result) state_ = State::kIdle;
  }

  void LeavePserver() {
    if (std::exchange(is_in_pserver_, false)) shared_->tables->End(received_.envelope());
  }

  void Read() {
    state_ = State::kReading;
    stream_.Read(&frame_, &operation_);
  }

  void Write() {
    state_ = State::kWriting;
    stream_.Write(EncodeFrame(head_, data_, shared_->frame_bytes), &operation_);
  }

  void Finish(const grpc::Status& status) {
    state_ = State::kFinishing;
    stream_.Finish(status, &operation_);
  }

  Shared* shared_;
  grpc::ServerCompletionQueue* queue_;
  Tag operation_{this, false};
  Tag stream_end_{this, true};
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::Alarm alarm_;
  State state_ = State::kAccepting;
  bool has_stream_ended_ = false;
  bool is_in_pserver_ = false;  // Between Begin and End.
  grpc::ByteBuffer frame_;
  ReceivedCall received_;
  CallData data_;  // Of the call until it is whole, and then of its reply.
  pb::Frame head_;
};

// Returns once the server takes no more streams, and those of this queue have ended.
void RunSessions(Shared* shared, grpc::ServerCompletionQueue* queue) {
  std::list<Session> sessions;
  sessions.emplace_back(shared, queue);
  void* next = nullptr;
  bool ok = false;
  while (!sessions.empty() && queue->Next(&next, &ok)) {
    const Session::Tag tag = *static_cast<Session::Tag*>(next);
    if (tag.session->is_accepting() && !tag.is_stream_end && ok)
      sessions.emplace_back(shared, queue);
    tag.session->Handle(tag, ok);
    if (tag.session->has_ended())
      sessions.remove_if([&](const Session& session) { return &session == tag.session; });
  }
}

class Server final : public RpcServer {
 public:
  Server(TableServer* tables, const Access& access, size_t frame_bytes)
      : shared_{tables, Gate(access), frame_bytes} {}

  ~Server() override {
    if (port_.server != nullptr) port_.Close();
    threads_.clear();
    port_.server.reset();
    for (const auto& queue : queues_) ShutDownAndDrain(*queue);
  }

  Status Start(const std::string& listen, int threads) {
    grpc::ServerBuilder builder;
    builder.RegisterAsyncGenericService(&shared_.service);
    for (int i = 0; i < threads; ++i) queues_.push_back(builder.AddCompletionQueue());
    OARLOCK_ASSIGN(port_, shared_.gate.Open(builder, listen));
    for (const auto& queue : queues_) threads_.emplace_back(RunSessions, &shared_, queue.get());
    return OkStatus();
  }

  const std::string& address() const override { return port_.address; }

 private:
  Shared shared_;
  std::vector<std::unique_ptr<grpc::ServerCompletionQueue>> queues_;
  OpenPort port_;
  std::vector<std::jthread> threads_;
};

}  // namespace

StatusOr<std::unique_ptr<RpcServer>> ServeTables(TableServer* tables, const std::string& listen,
                                                 const Access& access, int threads,
                                                 size_t frame_bytes) {
  constexpr int kMostThreads = 8;
  auto server = std::make_unique<Server>(tables, access, frame_bytes);
  OARLOCK_TRY(server->Start(listen, std::min(threads, kMostThreads)));
  return server;
}

}  // namespace oarlock
