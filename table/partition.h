// Other names for those of table/tablet.h, which new code includes instead.
#pragma once

#include "table/tablet.h"

namespace oarlock {

inline constexpr int kPartitions = kTablets;
inline int PartitionOf(uint64_t key) { return TabletOf(key); }

}  // namespace oarlock
