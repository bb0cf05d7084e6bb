#include "trainer/group.h"

#include <algorithm>

namespace oarlock {

Group MakeGroup(const pb::Term& term, const pb::LoadTask& task, Member* member, Clock* clock) {
  const auto exchange = [member, term](const std::string& key, const std::string& value) {
    pb::RendezvousRequest request;
    *request.mutable_term() = term;
    request.set_key(key);
    request.set_value(value);
    return member->Call(&MasterApi::Rendezvous, request);
  };
  const auto get = [member, exchange, clock](const std::string& key) -> StatusOr<std::string> {
    for (;;) {
      OARLOCK_ASSIGN(const pb::RendezvousReply reply, exchange(key, ""));
      if (!reply.value().empty()) return reply.value();
      OARLOCK_TRY(member->CheckTask());
      clock->Sleep(0.005);
    }
  };
  const pb::RecoveryConfig& limits = task.manifest().job().recovery();
  // An abort may wait for a frozen peer. The master notices that peer after one silence, and there
  // must be ample time left to kill it. Even a healthy abort can take seconds.
  const double abort_seconds = std::max(3 * limits.silence_seconds(), 30.0);
  return {.rank = task.rank(),
          .size = task.trainers(),
          .timeout_seconds = limits.silence_seconds(),
          .set = [exchange](const auto& key,
                            const auto& value) { return exchange(key, value).status(); },
          .get = get,
          .gpus = task.gpus(),
          .first_gpu = task.first_gpu(),
          .step_seconds = limits.step_seconds(),
          .abort_seconds = abort_seconds,
          .wanted = [member] { return member->CheckTask(); }};
}

}  // namespace oarlock
