#pragma once

#include "rpc/collective.h"

namespace oarlock::cuda {

// One rank for each of the GPUs `ordinals`. All trainers must call it. The collective must go
// before the memory and streams that it was given, and before what `group.wanted` uses.
//
// Closing it, or a failure, aborts NCCL. If that takes more than the group's `abort_seconds`, the
// process logs the cause and ends with status 1.
StatusOr<std::unique_ptr<Collective>> ConnectNccl(const Group& group,
                                                  std::span<const int> ordinals);

}  // namespace oarlock::cuda
