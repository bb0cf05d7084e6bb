#pragma once

#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/thread_pool.h"
#include "pserver/keys.h"
#include "table/key_set.h"

namespace oarlock {

// The distinct keys that all trainers have for one table in one step. A hash divides the keys into
// groups, which threads work on with no lock. Each key has a place in `laid()`, and so in any array
// that is laid out like it. No result may depend on those places. It keeps its memory from step to
// step. Not thread-safe.
class MergedKeys {
 public:
  // Each feature id's place in the job's list.
  using FeatureOrder = absl::flat_hash_map<uint32_t, int>;

  // One sender's keys in one group. Its key i has the place places[numbers[i]].
  struct Entries {
    std::span<const uint64_t> numbers;
    const uint32_t* sources;  // The keys' positions in the sender's list. Null if it is all of it.
    const uint32_t* places;
  };

  // `pool` must outlive it.
  explicit MergedKeys(ThreadPool* pool);

  // A raw key can come from two features. Its row names the earlier, as it would on one trainer.
  void Merge(std::span<const Keys> senders, const FeatureOrder& order);
  // One of these two follows Merge. They leave the rows' numbers to be found.
  void LayOut();
  // Puts the keys that `earlier` has too first, and returns their count. It also gives `earlier`
  // new places, so that both have the same place for each of those keys.
  size_t LayOutAfter(MergedKeys& earlier);

  Keys& laid() { return laid_; }
  // For each of a sender's keys, its place when this was laid out.
  std::span<const uint32_t> PlacesOf(int sender) const { return sender_places_[sender]; }
  Entries EntriesOf(int group, int sender) const;
  // Runs body(group) for each group, on several threads if there are enough keys.
  void ForEachGroup(absl::FunctionRef<void(int)> body) const;

 private:
  struct alignas(64) Group {
    KeySet set;
    std::vector<uint32_t> features;  // By the keys' numbers in the set.
    std::vector<uint32_t> places;    // The same.
    // The senders' keys, one sender after another.
    std::vector<uint64_t> numbers;
    std::vector<uint32_t> sources;
    std::vector<size_t> sender_starts;
    // Scratch: for each of the earlier step's keys, 1 more than its number here, or 0; and by
    // that value, the place that both steps give the key.
    std::vector<uint32_t> twins;
    std::vector<uint32_t> shared_places;
    size_t shared = 0;
  };

  // The next places for keys that two steps share, and for each step's other keys.
  struct Cursor {
    uint32_t shared = 0;
    uint32_t own = 0;
    uint32_t earlier = 0;
  };

  void PickKeys(int group, std::span<const Keys> senders);
  void NumberKeys(int group, std::span<const Keys> senders, const FeatureOrder& order);
  void PlaceBoth(int group, MergedKeys& earlier, Cursor cursor);
  void TellSenders(int group);

  ThreadPool* pool_;
  std::vector<Group> groups_;
  size_t entries_ = 0;
  std::vector<std::vector<uint32_t>> sender_places_;
  Keys laid_;
  Keys relaid_;  // Scratch.
};

}  // namespace oarlock
