#include "runtime/pserver_host.h"

#include <algorithm>
#include <thread>

#include "base/memory.h"

namespace oarlock {

using namespace std::chrono_literals;

Status PserverHost::Serve(CallEnvelope& call, const StillWanted& wanted) {
  std::unique_lock lock(mutex_);
  return Await(call, wanted, lock);
}

// The last of a round's threads works ahead, so that the work holds up no reply.
void PserverHost::ServeRemote(CallEnvelope& call, const StillWanted& wanted,
                              absl::FunctionRef<void(const Status&)> reply) {
  std::unique_lock lock(mutex_);
  remote_.push_back(&call);
  const Status status = Await(call, wanted, lock);
  if (lock.owns_lock()) lock.unlock();
  reply(status);
  lock.lock();
  std::erase(remote_, &call);
  const auto is_answered = [](const CallEnvelope* other) { return other->result.has_value(); };
  if (std::ranges::none_of(remote_, is_answered)) pserver_.WorkAhead();
}

Status PserverHost::Await(CallEnvelope& call, const StillWanted& wanted,
                          std::unique_lock<std::timed_mutex>& lock) {
  while (pserver_.IsCongested()) {
    ++held_back_;
    answered_.wait_for(lock, 50ms);
    --held_back_;
    OARLOCK_TRY(wanted());
  }
  pserver_.Submit(&call);
  if (call.result) {
    lock.unlock();
    answered_.notify_all();
    return *call.result;
  }
  while (!call.result) {
    if (answered_.wait_for(lock, 50ms) == std::cv_status::no_timeout || call.result) continue;
    if (Status status = wanted(); !status.ok()) {
      pserver_.Withdraw(&call);
      return status;
    }
  }
  return *call.result;
}

void PserverHost::WithPserver(absl::FunctionRef<void(Pserver&)> body) {
  // A save comes here for every tablet. It gives way to the steps first, and so is seldom put
  // aside while it has the lock.
  std::this_thread::yield();
  const std::scoped_lock lock(mutex_);
  const Term term = pserver_.term();
  body(pserver_);
  // A load refuses the calls that wait.
  if (held_back_ > 0 || pserver_.term() != term) answered_.notify_all();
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
    soon_used.push_back(
        sets[i]->Spare(std::min(2 * growth, bytes_ahead / sets[i]->record_bytes())));
  }
  lock.unlock();
  for (const std::span<char> memory : soon_used) Prefault(memory);
}

}  // namespace oarlock
