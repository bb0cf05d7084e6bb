#include "runtime/pserver_host.h"

#include <algorithm>
#include <thread>

#include "base/memory.h"

namespace oarlock {

using namespace std::chrono_literals;

void PserverHost::Begin(CallEnvelope& call, AnswerListener* listener) {
  const std::scoped_lock lock(mutex_);
  calls_.push_back({&call, listener});
  Proceed();
}

// The last of a round's remote calls to end works ahead, so that the work holds up no reply.
void PserverHost::End(CallEnvelope& call) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(calls_, [&](const OpenCall& open) { return open.call == &call; });
  if (!call.result) pserver_.Withdraw(&call);
  // A reply of an earlier term may be stuck on its way to a frozen trainer.
  const auto is_replying = [this](const OpenCall& open) {
    return open.listener == nullptr && !open.call->is_in_process &&
           open.call->term == pserver_.term();
  };
  if (!call.is_in_process && std::ranges::none_of(calls_, is_replying)) pserver_.WorkAhead();
}

void PserverHost::Proceed() {
  for (OpenCall& open : calls_) {
    if (open.is_submitted) continue;
    if (pserver_.IsCongested()) break;
    open.is_submitted = true;
    pserver_.Submit(open.call);
  }
  for (OpenCall& open : calls_) {
    if (open.listener != nullptr && open.call->result)
      std::exchange(open.listener, nullptr)->OnAnswer();
  }
}

void PserverHost::WithPserver(absl::FunctionRef<void(Pserver&)> body) {
  // A save comes here for every tablet. It gives way to the steps first, and so is seldom put
  // aside while it has the lock.
  std::this_thread::yield();
  const std::scoped_lock lock(mutex_);
  body(pserver_);
  Proceed();  // A load refuses the calls that wait, and a save lets held calls go on.
}

void PserverHost::Tend(Member& member) {
  constexpr size_t kMostBytesAhead = size_t{32} << 20;
  // ThreadSanitizer does not see a lock that is timed by the steady clock.
  std::unique_lock lock(mutex_, std::chrono::system_clock::now() + 10ms);
  if (!lock.owns_lock()) return;
  member.Publish(pserver_.Report());
  const std::vector<RecordSet*>& sets = pserver_.record_sets();
  tended_sizes_.resize(sets.size());
  std::vector<std::span<char>> soon_used;
  const size_t bytes_ahead =
      std::min(kMostBytesAhead, pserver_.memory().ahead_bytes() / std::max<size_t>(sets.size(), 1));
  for (size_t i = 0; i < sets.size(); ++i) {
    const size_t growth =
        std::max<int64_t>(sets[i]->size() - std::exchange(tended_sizes_[i], sets[i]->size()), 0);
    // Twice the growth, so that a step seldom waits for new memory while it holds the lock.
    soon_used.push_back(
        sets[i]->Spare(std::min(2 * growth, bytes_ahead / sets[i]->record_bytes())));
  }
  lock.unlock();
  for (const std::span<char> memory : soon_used) Prefault(memory);
}

}  // namespace oarlock
