#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "proto/data.pb.h"

namespace oarlock {

// Gathers the text of each key that it has not met before. Not thread-safe.
class IdSet {
 public:
  // It also passes over the keys that `parent` has met. That must not change during an Add.
  explicit IdSet(size_t chunk_bytes, const IdSet* parent = nullptr)
      : chunk_bytes_(chunk_bytes), parent_(parent) {}

  void Add(uint64_t key, uint32_t feature, std::string_view text) {
    constexpr size_t kBytesBesideText = 16;
    if ((parent_ != nullptr && parent_->met_.contains(key)) || !met_.insert(key).second) return;
    if (chunks_.empty() || last_bytes_ > chunk_bytes_) {
      chunks_.emplace_back();
      last_bytes_ = 0;
    }
    chunks_.back().add_keys(key);
    chunks_.back().add_features(feature);
    chunks_.back().add_texts(text.data(), text.size());
    last_bytes_ += text.size() + kBytesBesideText;
  }
  void AddKnown(uint64_t key) { met_.insert(key); }
  // Adds what `child` has gathered, and has it forget all.
  void TakeFrom(IdSet& child) {
    for (const pb::Ids& ids : std::exchange(child.chunks_, {})) {
      for (int i = 0; i < ids.keys_size(); ++i) Add(ids.keys(i), ids.features(i), ids.texts(i));
    }
    child.Forget();
  }

  // What was gathered and not yet taken.
  std::vector<pb::Ids>& chunks() { return chunks_; }
  size_t size() const { return met_.size(); }
  void Forget() { met_.clear(); }

 private:
  size_t chunk_bytes_;
  const IdSet* parent_;
  absl::flat_hash_set<uint64_t> met_;
  std::vector<pb::Ids> chunks_;
  size_t last_bytes_ = 0;
};

}  // namespace oarlock
