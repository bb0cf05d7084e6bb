#pragma once

#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "engine/step/step_input.h"
#include "table/key_set.h"
#include "table/tablet_map.h"

namespace oarlock {

// Finds one table's distinct keys in a batch that comes in parts. Each part finds its own, and
// sorts them into buckets by their hash. Each bucket then merges what the parts gave it. A pserver
// owns a run of the buckets.
//
// Call the methods in the order in which they stand here. One that takes a task must be called for
// each number below `parts`, and threads may make those calls at once. It keeps its memory from
// batch to batch.
class DistinctKeys {
 public:
  // `features` are the table's, as places in a batch. `feature_ids` has an id for every place.
  DistinctKeys(std::vector<int> features, std::span<const uint32_t> feature_ids,
               const TabletMap& tablets, int parts);

  // Replaces the table's keys in that part with their numbers among the part's distinct keys.
  void NumberPart(int task, Batch& part);
  void MergeBuckets(int task);
  // Sizes the table's arrays.
  void Arrange(TableKeys& table);
  void WriteKeys(int task, TableKeys& table) const;
  // For each of the part's numbers, the key's position in the table's arrays. Empty if the numbers
  // are the positions.
  std::span<const uint32_t> Positions(int task);

 private:
  // Keys, and for each the first of `features_` that has it.
  struct Found {
    std::span<const uint64_t> keys;
    std::span<const uint32_t> found_in;
  };

  struct alignas(64) Numbered {
    KeySet set;
    std::vector<uint32_t> found_in;
  };

  struct Part : Numbered {
    // By bucket. The merge replaces each key with its number in its bucket.
    std::vector<uint64_t> sorted_keys;
    std::vector<uint32_t> sorted_found_in;
    std::vector<uint32_t> bucket_ends;
    std::vector<uint32_t> places;  // In that order, of each number.

    Range InBucket(size_t bucket) const {
      return {bucket > 0 ? bucket_ends[bucket - 1] : 0, bucket_ends[bucket]};
    }
  };

  size_t buckets() const { return bucket_starts_.size() - 1; }
  Range BucketsOf(int task) const { return Range::Part(buckets(), parts_.size(), task); }
  void SortIntoBuckets(std::span<const uint64_t> keys, Part& part) const;
  void Merge(size_t bucket);
  Found KeysOf(size_t bucket) const;

  std::vector<int> features_;
  std::vector<uint32_t> feature_ids_;  // For each of `features_`.
  size_t buckets_per_owner_;
  std::vector<uint32_t> bucket_of_tablet_;
  std::vector<Part> parts_;
  std::vector<Numbered> merged_;       // By bucket. A batch of one part needs no merge.
  std::vector<size_t> bucket_starts_;  // In the table's arrays, and then their size.
};

}  // namespace oarlock
