#include "pserver/merged_keys.h"

#include <algorithm>
#include <numeric>

namespace oarlock {
namespace {

// Every group looks through all keys for its own, so more groups would gain little.
constexpr int kMostGroups = 16;
constexpr size_t kLeastKeysForThreads = 2048;

// It must not follow the hashes that choose a key's pserver and its slot in a KeySet.
size_t GroupOf(uint64_t key, size_t groups) {
  return ((key * 0xD6E8FEB86659FD93) >> 32) * groups >> 32;
}

}  // namespace

MergedKeys::MergedKeys(ThreadPool* pool)
    : pool_(pool), groups_(std::min(pool->threads(), kMostGroups)) {}

void MergedKeys::ForEachGroup(absl::FunctionRef<void(int)> body) const {
  const int tasks = entries_ < kLeastKeysForThreads ? 1 : static_cast<int>(groups_.size());
  pool_->Run(tasks, [&](int task, int) {
    const Range own = Range::Part(groups_.size(), tasks, task);
    for (size_t group = own.begin; group < own.end; ++group) body(static_cast<int>(group));
  });
}

void MergedKeys::Merge(std::span<const Keys> senders, const FeatureOrder& order) {
  entries_ = 0;
  sender_places_.resize(senders.size());
  for (size_t sender = 0; sender < senders.size(); ++sender) {
    entries_ += senders[sender].size();
    sender_places_[sender].resize(senders[sender].size());
  }
  ForEachGroup([&](int group) {
    PickKeys(group, senders);
    NumberKeys(group, senders, order);
  });
}

void MergedKeys::PickKeys(int group, std::span<const Keys> senders) {
  Group& own = groups_[group];
  own.sender_starts.assign(1, 0);
  size_t count = 0;
  for (const Keys& sender : senders) {
    if (own.numbers.size() < count + sender.size()) own.numbers.resize(count + sender.size());
    if (groups_.size() == 1) {
      std::copy_n(sender.keys.data(), sender.size(), own.numbers.data() + count);
      count += sender.size();
    } else {
      own.sources.resize(own.numbers.size());
      for (uint32_t i = 0; i < sender.size(); ++i) {  // With no branch, as none can be predicted.
        own.numbers[count] = sender.keys[i];
        own.sources[count] = i;
        count += std::cmp_equal(GroupOf(sender.keys[i], groups_.size()), group) ? 1 : 0;
      }
    }
    own.sender_starts.push_back(count);
  }
}

void MergedKeys::NumberKeys(int group, std::span<const Keys> senders, const FeatureOrder& order) {
  const auto rank = [&](uint32_t feature) {
    const auto found = order.find(feature);
    return found != order.end() ? found->second : 0;
  };
  Group& own = groups_[group];
  own.set.Reset(own.sender_starts.back());
  for (size_t sender = 0; sender < senders.size(); ++sender) {
    const uint32_t known = own.set.size();
    const size_t start = own.sender_starts[sender];
    own.set.Number({own.numbers.data() + start, own.sender_starts[sender + 1] - start});
    own.features.resize(own.set.size());
    const Entries entries = EntriesOf(group, static_cast<int>(sender));
    const uint32_t* const given = senders[sender].features.data();
    uint32_t* const features = own.features.data();
    for (size_t i = 0; i < entries.numbers.size(); ++i) {
      const uint32_t feature = given[entries.sources != nullptr ? entries.sources[i] : i];
      const uint64_t number = entries.numbers[i];
      const uint32_t is_known = number < known ? UINT32_MAX : 0;
      const uint32_t kept = features[number] =
          (features[number] & is_known) | (feature & ~is_known);
      if (kept != feature && rank(feature) < rank(kept)) [[unlikely]]
        features[number] = feature;
    }
  }
  own.places.resize(own.set.size());
}

MergedKeys::Entries MergedKeys::EntriesOf(int group, int sender) const {
  const Group& own = groups_[group];
  const size_t start = own.sender_starts[sender];
  return {{own.numbers.data() + start, own.sender_starts[sender + 1] - start},
          groups_.size() > 1 ? own.sources.data() + start : nullptr,
          own.places.data()};
}

void MergedKeys::TellSenders(int group) {
  for (size_t sender = 0; sender < sender_places_.size(); ++sender) {
    const auto [numbers, sources, places] = EntriesOf(group, static_cast<int>(sender));
    uint32_t* const told = sender_places_[sender].data();
    for (size_t i = 0; i < numbers.size(); ++i)
      told[sources != nullptr ? sources[i] : i] = places[numbers[i]];
  }
}

void MergedKeys::LayOut() {
  std::vector<uint32_t> starts = {0};
  for (const Group& group : groups_) starts.push_back(starts.back() + group.set.size());
  laid_.Resize(starts.back());
  ForEachGroup([&](int group) {
    Group& own = groups_[group];
    std::iota(own.places.begin(), own.places.end(), starts[group]);
    std::copy_n(own.set.keys().data(), own.set.size(), laid_.keys.data() + starts[group]);
    std::ranges::copy(own.features, laid_.features.data() + starts[group]);
    TellSenders(group);
  });
}

size_t MergedKeys::LayOutAfter(MergedKeys& earlier) {
  ForEachGroup([&](int group) {
    Group& own = groups_[group];
    // This step's set was just made, so it is the one that is still in the cache.
    const std::span<const uint64_t> old_keys = earlier.groups_[group].set.keys();
    own.twins.resize(old_keys.size());
    std::ranges::transform(old_keys, own.twins.begin(),
                           [&](uint64_t key) { return own.set.Find(key) + 1; });
    own.shared = own.twins.size() - std::ranges::count(own.twins, 0U);
  });
  uint32_t shared = 0;
  for (const Group& group : groups_) shared += group.shared;
  std::vector<Cursor> cursors = {{0, shared, shared}};
  for (size_t group = 0; group < groups_.size(); ++group) {
    const auto both = static_cast<uint32_t>(groups_[group].shared);
    const Cursor last = cursors.back();
    cursors.push_back({last.shared + both, last.own + groups_[group].set.size() - both,
                       last.earlier + earlier.groups_[group].set.size() - both});
  }
  laid_.Resize(cursors.back().own);
  earlier.relaid_.Resize(cursors.back().earlier);
  ForEachGroup([&](int group) {
    PlaceBoth(group, earlier, cursors[group]);
    TellSenders(group);
  });
  std::swap(earlier.laid_, earlier.relaid_);
  return shared;
}

// Whether a key is shared cannot be predicted, so neither loop branches on it.
void MergedKeys::PlaceBoth(int group, MergedKeys& earlier, Cursor cursor) {
  constexpr uint32_t kUnplaced = UINT32_MAX;
  Group& own = groups_[group];
  Group& old = earlier.groups_[group];
  own.shared_places.assign(own.set.size() + 1, kUnplaced);
  const std::span<const uint64_t> old_keys = old.set.keys();
  Keys& relaid = earlier.relaid_;
  for (size_t number = 0; number < old_keys.size(); ++number) {
    const uint32_t twin = own.twins[number];
    const uint32_t is_shared = twin != 0 ? 1 : 0;
    const uint32_t place = cursor.earlier + ((cursor.shared - cursor.earlier) & (0 - is_shared));
    cursor.shared += is_shared;
    cursor.earlier += 1 - is_shared;
    own.shared_places[twin] = place;
    relaid.keys[place] = old_keys[number];
    relaid.features[place] = old.features[number];
    relaid.rows[place] = earlier.laid_.rows[std::exchange(old.places[number], place)];
  }
  const std::span<const uint64_t> keys = own.set.keys();
  for (size_t number = 0; number < keys.size(); ++number) {
    const uint32_t given = own.shared_places[number + 1];
    const uint32_t place = own.places[number] = std::min(given, cursor.own);
    cursor.own += given == kUnplaced ? 1 : 0;
    laid_.keys[place] = keys[number];
    laid_.features[place] = own.features[number];
  }
}

}  // namespace oarlock
