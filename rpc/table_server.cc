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

  Status Await(const StillWanted& wanted) {
    constexpr std::chrono::milliseconds kPoll(50);
    MutexLock lock(&mutex_);
    while (!is_answered_) {
      if (lock.WaitUntil(answered_, std::chrono::steady_clock::now() + kPoll) || is_answered_)
        continue;
      lock.Unlock();
      Status status = wanted();
      lock.Lock();
      if (!status.ok() && !is_answered_) return status;
    }
    return OkStatus();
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
  server.Begin(call, wanted, &waiter);
  if (const Status status = waiter.Await(wanted); !status.ok()) {
    // Until End, the pserver may still write to the call's arrays.
    server.End(call);
    reply(status);
    return;
  }
  reply(call.result.value());  // NOLINT(bugprone-unchecked-optional-access): it was answered.
  server.End(call);
}

}  // namespace oarlock
