#pragma once

#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/thread_pool.h"
#include "rpc/table_calls.h"
#include "table/key_set.h"

namespace oarlock {

// Distinct keys of one table, with their rows' numbers, which are 0 for new keys.
struct Keys {
  // Leaves the rows' numbers to be found.
  void Assign(const PullCall::Table& pulled, ThreadPool& pool);
  void Resize(size_t count) {
    keys.resize(count);
    features.resize(count);
    rows.resize(count);
  }

  std::vector<uint64_t> keys;
  std::vector<uint32_t> features;
  std::vector<uint32_t> rows;
};

inline Status CheckPushFits(const PushCall::Table& push, const Keys& pulled) {
  return push.gradients.size() == pulled.keys.size() * push.width
             ? OkStatus()
             : Mistake("the push does not fit the pull");
}

// The sum of some trainers' gradients for one table. It owns a copy of what is added, and keeps
// its memory from step to step. Not thread-safe.
class GradientSum {
 public:
  // Each feature id's place in the job's list.
  using FeatureOrder = absl::flat_hash_map<uint32_t, int>;

  // Starts with one trainer's gradients. With those that are added, they have at most `most_keys`.
  void Start(const Keys& keys, std::span<const float> gradients, size_t width, size_t most_keys,
             ThreadPool& pool);
  // A raw key can come from two features. Its row names the earlier, as it would on one trainer.
  void Add(const Keys& keys, std::span<const float> gradients, const FeatureOrder& order,
           ThreadPool& pool);

  const Keys& keys() const { return keys_; }
  std::span<float> gradients() { return std::span(gradients_).first(keys_.keys.size() * width_); }

 private:
  size_t width_ = 0;
  size_t most_keys_ = 0;
  Keys keys_;
  std::vector<float> gradients_;
  bool indexed_ = false;
  KeySet set_;
  std::vector<uint32_t> positions_;
};

}  // namespace oarlock
