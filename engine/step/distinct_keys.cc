#include "engine/step/distinct_keys.h"

#include <algorithm>
#include <utility>

#include <absl/container/fixed_array.h>

namespace oarlock {

DistinctKeys::DistinctKeys(std::vector<int> features, std::span<const uint32_t> feature_ids,
                           const TabletMap& tablets, int parts)
    : features_(std::move(features)),
      buckets_per_owner_((parts + tablets.pservers() - 1) / tablets.pservers()),
      parts_(parts),
      merged_(parts > 1 ? tablets.pservers() * buckets_per_owner_ : 0),
      bucket_starts_(tablets.pservers() * buckets_per_owner_ + 1) {
  for (const int feature : features_) feature_ids_.push_back(feature_ids[feature]);
  for (int tablet = 0; buckets() > 1 && tablet < kTablets; ++tablet) {
    bucket_of_tablet_.push_back(tablets.OwnerOf(tablet) * buckets_per_owner_ +
                                tablet % buckets_per_owner_);
  }
}

void DistinctKeys::NumberPart(int task, Batch& part) {
  Part& own = parts_[task];
  size_t values = 0;
  for (const int feature : features_) values += part.sparse[feature].keys.size();
  // Sorting copies the keys out. So one set serves all of a thread's parts, and stays in its cache.
  thread_local KeySet passing;
  KeySet& set = buckets() > 1 ? passing : own.set;
  set.Reset(values);
  own.found_in.clear();
  for (uint32_t i = 0; i < features_.size(); ++i) {
    set.Number(part.sparse[features_[i]].keys);
    own.found_in.resize(set.size(), i);
  }
  if (buckets() > 1) SortIntoBuckets(set.keys(), own);
}

void DistinctKeys::SortIntoBuckets(std::span<const uint64_t> keys, Part& part) const {
  part.places.resize(keys.size());
  part.sorted_keys.resize(keys.size());
  part.sorted_found_in.resize(keys.size());
  // Each entry is first its bucket's size, then its start, and at last its end. It is on the stack
  // because the small arrays of two parts may share a cache line.
  absl::FixedArray<uint32_t, kTablets> next(buckets(), 0);
  for (size_t i = 0; i < keys.size(); ++i) {
    ++next[part.places[i] = bucket_of_tablet_[TabletOf(keys[i])]];
  }
  uint32_t start = 0;
  for (uint32_t& entry : next) start += std::exchange(entry, start);
  for (size_t i = 0; i < keys.size(); ++i) {
    const uint32_t place = part.places[i] = next[part.places[i]]++;
    part.sorted_keys[place] = keys[i];
    part.sorted_found_in[place] = part.found_in[i];
  }
  part.bucket_ends.assign(next.begin(), next.end());
}

void DistinctKeys::MergeBuckets(int task) {
  if (merged_.empty()) return;
  const Range own = BucketsOf(task);
  for (size_t bucket = own.begin; bucket < own.end; ++bucket) Merge(bucket);
}

void DistinctKeys::Merge(size_t bucket) {
  auto& [set, found_in] = merged_[bucket];
  size_t most = 0;
  for (const Part& part : parts_) most += part.InBucket(bucket).size();
  set.Reset(most);
  found_in.clear();
  for (Part& part : parts_) {
    const Range range = part.InBucket(bucket);
    set.Number(std::span(part.sorted_keys).subspan(range.begin, range.size()));
    found_in.resize(set.size(), UINT32_MAX);
    // A raw key can come from two features.
    for (size_t i = range.begin; i < range.end; ++i) {
      uint32_t& first = found_in[part.sorted_keys[i]];
      first = std::min(first, part.sorted_found_in[i]);
    }
  }
}

DistinctKeys::Found DistinctKeys::KeysOf(size_t bucket) const {
  if (!merged_.empty()) return {merged_[bucket].set.keys(), merged_[bucket].found_in};
  const Part& part = parts_[0];
  if (buckets() == 1) return {part.set.keys(), part.found_in};
  const Range range = part.InBucket(bucket);
  return {std::span(part.sorted_keys).subspan(range.begin, range.size()),
          std::span(part.sorted_found_in).subspan(range.begin, range.size())};
}

void DistinctKeys::Arrange(TableKeys& table) {
  table.owner_offsets.assign(1, 0);
  for (size_t bucket = 0; bucket < buckets(); ++bucket) {
    const size_t end = bucket_starts_[bucket] + KeysOf(bucket).keys.size();
    bucket_starts_[bucket + 1] = end;
    if ((bucket + 1) % buckets_per_owner_ == 0) table.owner_offsets.push_back(end);
  }
  table.keys.resize(bucket_starts_.back());
  table.features.resize(bucket_starts_.back());
}

void DistinctKeys::WriteKeys(int task, TableKeys& table) const {
  const Range own = BucketsOf(task);
  for (size_t bucket = own.begin; bucket < own.end; ++bucket) {
    const auto [keys, found_in] = KeysOf(bucket);
    std::copy_n(keys.data(), keys.size(), table.keys.data() + bucket_starts_[bucket]);
    std::ranges::transform(found_in, table.features.data() + bucket_starts_[bucket],
                           [ids = feature_ids_.data()](uint32_t i) { return ids[i]; });
  }
}

std::span<const uint32_t> DistinctKeys::Positions(int task) {
  Part& part = parts_[task];
  if (merged_.empty()) return part.places;
  // Its features are merged by now, so that array is free to hold the positions by place.
  std::vector<uint32_t>& positions = part.sorted_found_in;
  for (size_t bucket = 0; bucket < buckets(); ++bucket) {
    const Range range = part.InBucket(bucket);
    const size_t start = bucket_starts_[bucket];
    for (size_t i = range.begin; i < range.end; ++i) positions[i] = start + part.sorted_keys[i];
  }
  for (uint32_t& place : part.places) place = positions[place];
  return part.places;
}

}  // namespace oarlock
