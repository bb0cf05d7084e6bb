#pragma once

#include <cstdint>
#include <vector>

#include "table/table.h"

namespace oarlock {

// Keeps a pserver's tables within the job's memory budget. Each tablet has an equal part of it for
// all tables, and a record counts at a fixed size. So what is evicted depends neither on the number
// of pservers nor on what the allocator did. It owns no table.
class Budget {
 public:
  // No limit.
  Budget() = default;
  // `bytes` is for the whole job. To evict, the tables must track use.
  Budget(int64_t bytes, bool evicts) : tablet_bytes_(bytes / kTablets), evicts_(evicts) {}

  // With its part of the index.
  static int64_t BytesOf(const RowLayout& layout);

  // Call it after each step. Evicts where that is needed and allowed.
  void Enforce(const Tables& tables, ThreadPool& pool) const;
  bool has_limit() const { return tablet_bytes_ != INT64_MAX; }
  // Whether a tablet is over its part, and eviction would not mend that.
  bool IsFull(const Tables& tables) const;

 private:
  // Of one tablet.
  struct Bytes {
    int64_t frozen = 0;
    int64_t rows = 0;
    int64_t sightings = 0;
  };
  struct Victim {
    uint64_t worth;  // Its steps, and then how lately it was used.
    uint64_t key;
    uint32_t set;
    auto operator<=>(const Victim&) const = default;
  };

  static Bytes Measure(const Tables& tables, int tablet);
  bool IsOver(const Bytes& bytes) const;
  bool CanEvict(const Bytes& bytes) const;
  // Adds the least worthy records of `sets` to `victims`, and returns their bytes: at least
  // `bytes`, if the sets have as many.
  static int64_t Choose(std::span<RecordSet* const> sets, int tablet, int64_t steps, int64_t bytes,
                        std::vector<Victim>& victims);

  int64_t tablet_bytes_ = INT64_MAX;
  bool evicts_ = false;
};

}  // namespace oarlock
