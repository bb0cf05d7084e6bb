// Calls that wait for one another, on fewer threads than there are calls.
#include <map>
#include <thread>

#include "base/random.h"
#include "rpc/grpc.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

// Answers all calls that wait once there are enough of them, each with the sum of their values.
class SummingServer final : public TableServer {
 public:
  explicit SummingServer(size_t round_calls) : round_calls_(round_calls) {}

  void Begin(CallEnvelope& call, AnswerListener* listener) override {
    const MutexLock lock(&mutex_);
    ++open_calls_;
    waiting_[&call] = listener;
    if (waiting_.size() == round_calls_) Answer();
  }

  void End(CallEnvelope& call) override {
    const MutexLock lock(&mutex_);
    --open_calls_;
    waiting_.erase(&call);
  }

  void AnswerNow() {
    const MutexLock lock(&mutex_);
    Answer();
  }

  void AwaitOpenCalls(int count) {
    for (;; std::this_thread::yield()) {
      const MutexLock lock(&mutex_);
      if (open_calls_ == count) return;
    }
  }

 private:
  void Answer() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto values = [](CallEnvelope* call) {
      return std::get<StepCall>(call->call).dense_sums;
    };
    float sum = 0;
    for (const auto& [call, listener] : waiting_) sum += values(call).back();
    for (const auto& [call, listener] : std::exchange(waiting_, {})) {
      std::ranges::fill(values(call), sum);
      call->result = OkStatus();
      listener->OnAnswer();
    }
  }

  size_t round_calls_;
  Mutex mutex_;
  std::map<CallEnvelope*, AnswerListener*> waiting_ ABSL_GUARDED_BY(mutex_);
  int open_calls_ ABSL_GUARDED_BY(mutex_) = 0;
};

class GrpcTableServerTest : public testing::TestWithParam<int> {
 protected:
  static constexpr int kTrainers = 12;
  static constexpr size_t kFrame = 64;  // Each call takes several frames.

  struct Caller {
    Status Send(float value) {
      values.assign(50, value);
      envelope = {.call = StepCall{.dense_sums = values}};
      const std::array calls = {&envelope};
      return transport->Send(calls);
    }

    std::vector<float> values;
    CallEnvelope envelope;
    std::unique_ptr<TableTransport> transport;
  };

  std::unique_ptr<TableTransport> Connect() {
    return ConnectTables({server_->address()}, {}, 60, OkStatus, kFrame);
  }

  SummingServer tables_{kTrainers};
  std::unique_ptr<RpcServer> server_ =
      Must(ServeTables(&tables_, "127.0.0.1:0", {}, GetParam(), kFrame));
};

INSTANTIATE_TEST_SUITE_P(Threads, GrpcTableServerTest, testing::Values(1, 3));

TEST_P(GrpcTableServerTest, EveryTrainerGetsEachRoundsAnswer) {
  std::vector<std::jthread> trainers(kTrainers);
  for (std::jthread& trainer : trainers) {
    trainer = std::jthread([this] {
      Caller caller{.transport = Connect()};
      for (int round = 0; round < 50; ++round) {
        Must(caller.Send(static_cast<float>(round)));
        Must(caller.transport->Receive());
        EXPECT_THAT(caller.values, testing::Each(round * kTrainers));
      }
    });
  }
}

TEST_P(GrpcTableServerTest, ACallEndsOnceWhetherItsAnswerOrItsTrainersEndComesFirst) {
  Random random({1});
  for (int attempt = 0; attempt < 100; ++attempt) {
    Caller caller{.transport = Connect()};
    Must(caller.Send(1));
    tables_.AwaitOpenCalls(1);
    const std::jthread answering([this, turns = random.Below(200)] {
      for (uint64_t turn = 0; turn < turns; ++turn) std::this_thread::yield();
      tables_.AnswerNow();
    });
    caller.transport.reset();
    tables_.AwaitOpenCalls(0);
  }
  server_.reset();  // It would wait for ever for a stream that had been forgotten.
}

}  // namespace
}  // namespace oarlock
