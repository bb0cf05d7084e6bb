#include "job/job_tables.h"

#include "checkpoint/tables.h"
#include "job/check_range.h"

namespace oarlock {
namespace {

Status SettleFormats(pb::Job& job) {
  pb::TablesConfig& tables = *job.mutable_tables();
  if (tables.precision() == "fp32") tables.clear_precision();
  if (tables.has_precision() && tables.precision() != "fp16" && tables.precision() != "bf16")
    return Mistake("tables.precision must be fp32, fp16 or bf16, not ", Quote(tables.precision()));
  if (tables.wire() == "fp32") tables.clear_wire();
  if (!tables.has_wire()) return OkStatus();
  if (tables.wire() != "bf16")
    return Mistake("tables.wire must be fp32 or bf16, not ", Quote(tables.wire()));
  if (!job.train().exact()) return OkStatus();
  return Mistake("train.exact needs tables.wire: fp32, as each trainer would round its own sums");
}

Status SettleLimits(pb::TablesConfig& tables) {
  if (tables.when_full() == "stop") tables.clear_when_full();
  if (tables.has_when_full() && tables.when_full() != "evict")
    return Mistake("tables.when_full must be stop or evict, not ", Quote(tables.when_full()));
  if (tables.has_when_full() && !tables.has_memory())
    return Mistake("tables.when_full: evict needs tables.memory");
  OARLOCK_TRY(tables.has_memory() ? BudgetBytes(tables).status() : OkStatus());
  if (tables.admit_after() == 1) tables.clear_admit_after();
  OARLOCK_TRY(CheckRange("tables.admit_after", tables.has_admit_after() ? tables.admit_after() : 1,
                         1, 1e6));
  return CheckRange("tables.max_idle_steps",
                    tables.has_max_idle_steps() ? tables.max_idle_steps() : 1, 1, 1e9);
}

// The rows of a stored job keep their layout.
Status SettleTracking(const pb::Job* saved, pb::TablesConfig& tables) {
  const bool is_needed =
      tables.has_when_full() || tables.has_admit_after() || tables.has_max_idle_steps();
  if (!tables.has_track_use()) {
    tables.set_track_use(saved != nullptr ? saved->tables().track_use()
                                          : is_needed || tables.has_memory());
  }
  if (is_needed && !tables.track_use()) {
    return Mistake(
        "admission and eviction need rows that track their use, and tables.track_use is false",
        saved != nullptr ? " in this folder's job. Start a new job from it, with train.init_from"
                         : "");
  }
  // Beside a budget, it says that the default was turned down.
  if (!tables.track_use() && !tables.has_memory()) tables.clear_track_use();
  return OkStatus();
}

}  // namespace

Status SettleTables(const pb::Job* saved, pb::Job& job) {
  OARLOCK_TRY(SettleFormats(job));
  OARLOCK_TRY(SettleLimits(*job.mutable_tables()));
  return SettleTracking(saved, *job.mutable_tables());
}

}  // namespace oarlock
