#include "rpc/table_server.h"

#include "base/mutex.h"

namespace oarlock {
namespace {

class Waiter final : public AnswerListener {
 public:
  void OnAnswer() override {
    const MutexLock lock(&mutex_);
    is_answered_ = true;
    answered_.notify_one();
  }

  bool IsAnsweredWithin(std::chrono::milliseconds time) {
    const auto deadline = std::chrono::steady_clock::now() + time;
    MutexLock lock(&mutex_);
    while (!is_answered_ && lock.WaitUntil(answered_, deadline)) {
    }
    return is_answered_;
  }

 private:
  Mutex mutex_;
  std::condition_variable answered_;
  bool is_answered_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

void ServeOnThisThread(TableServer& server, CallEnvelope& call, const StillWanted& wanted,
                       absl::FunctionRef<void(const Status&)> reply) {
  Waiter waiter;
  server.Begin(call, &waiter);
  while (!waiter.IsAnsweredWithin(std::chrono::milliseconds(50))) {
    const Status status = wanted();
    if (status.ok()) continue;
    server.End(call);
    return reply(call.result.value_or(status));  // An answer may have come before End.
  }
  reply(ResultOf(call));
  server.End(call);
}

}  // namespace oarlock
