// From a key to its pserver. Checkpoints are laid out by partition, so this may not change.
#pragma once

#include <cstdint>

#include "base/random.h"

namespace oarlock {

inline constexpr int kPartitionBits = 10;
inline constexpr int kPartitions = 1 << kPartitionBits;

// Keys are mixed first, so that skewed ones spread evenly.
inline int PartitionOf(uint64_t key) {
  return static_cast<int>(Mix64(key) >> (64 - kPartitionBits));
}

// Each of `owners` holds a run of partitions.
inline int OwnerOf(int partition, int owners) { return partition * owners / kPartitions; }

}  // namespace oarlock
