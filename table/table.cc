#include "table/table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/hash.h"
#include "base/simd.h"
#include "table/partition.h"

namespace oarlock {
namespace {

// The least work that is worth a thread.
constexpr size_t kKeysPerTask = 512;
// How far prefetching runs ahead.
constexpr size_t kAhead = 16;

// The partition comes from the other end of the same mix.
uint32_t TagOf(uint64_t key) { return static_cast<uint32_t>(Mix64(key)); }

}  // namespace

Table::Table(std::string name, int width, const Optimizer& optimizer, uint64_t seed,
             float init_stddev)
    : name_(std::move(name)),
      width_(width),
      optimizer_(optimizer),
      decay_(optimizer.decay()),
      init_(seed, name_, init_stddev),
      store_(RowRecord::kHeaderBytes +
             (width + optimizer.StateFloats(width) + decay_.floats()) * sizeof(float)),
      first_state_(optimizer.StateFloats(width)),
      changes_(name_) {
  optimizer.InitState(width, first_state_.data());
  constexpr int kFirstSlots = 32;
  for (int i = 0; i < kPartitions; ++i) partitions_.emplace_back(kFirstSlots + i % kFirstSlots);
}

// A lookup misses the cache twice, at the slot and at the row. So three stages work on keys some
// way apart, and each asks for the memory of the next.
OARLOCK_CLONED void Table::ReadRun(std::span<const uint64_t> keys, Missing missing, float* weights,
                                   uint32_t* rows) const {
  constexpr size_t kLag = 12;
  struct Probe {
    const RowIndex* index;
    const RowIndex::Slot* slot;
    uint32_t tag;
  };
  std::array<Probe, std::bit_ceil(2 * kLag + 1)> probes;
  const size_t width = width_;
  // Rows that are asked for will be updated soon, so their state is wanted too.
  const size_t wanted_bytes = rows != nullptr || decay_.is_on()
                                  ? record_bytes()
                                  : RowRecord::kHeaderBytes + width * sizeof(float);
  for (size_t turn = 0; turn < keys.size() + 2 * kLag; ++turn) {
    if (turn < keys.size()) {
      const RowIndex& index = partitions_[PartitionOf(keys[turn])];
      const uint32_t tag = TagOf(keys[turn]);
      probes[turn % probes.size()] = {&index, index.Home(tag), tag};
      __builtin_prefetch(index.Home(tag));
    }
    if (const size_t i = turn - kLag; i < keys.size()) {
      auto& [index, slot, tag] = probes[i % probes.size()];
      slot = index->Seek(slot, tag);
      if (slot->row != 0) simd::Prefetch(store_[slot->row], wanted_bytes);
    }
    if (turn < 2 * kLag) continue;
    const size_t i = turn - 2 * kLag;
    auto [index, slot, tag] = probes[i % probes.size()];
    while (slot->row != 0 && RowRecord::Key(store_[slot->row]) != keys[i]) {
      slot = index->Seek(index->After(slot), tag);
    }
    float* row = slot->row != 0 ? RowRecord::Values(store_[slot->row]) : nullptr;
    if (rows != nullptr) rows[i] = slot->row;
    if (row != nullptr) {
      simd::Scale(weights + i * width, row, decay_.Factor(EndOf(row), steps_), width);
    } else if (missing == Missing::kFirstWeights) {
      init_.Fill(keys[i], width_, weights + i * width);
    } else {
      std::fill_n(weights + i * width, width, missing == Missing::kNans ? NAN : 0.0F);
    }
  }
}

void Table::Read(std::span<const uint64_t> keys, Missing missing, std::span<float> weights,
                 std::span<uint32_t> rows, ThreadPool& pool) const {
  OARLOCK_CHECK(weights.size() == keys.size() * width_);
  pool.RunRanges(keys.size(), kKeysPerTask, [&](Range range) {
    ReadRun(keys.subspan(range.begin, range.size()), missing, weights.data() + range.begin * width_,
            rows.empty() ? nullptr : rows.data() + range.begin);
  });
}

void Table::Index(uint64_t key, uint32_t row) {
  partitions_[PartitionOf(key)].Insert(TagOf(key), row);
}

const RowIndex::Slot* Table::HomeOf(uint64_t key) const {
  return partitions_[PartitionOf(key)].Home(TagOf(key));
}

void Table::UpdateRows(const Update& update, std::span<float* const> rows,
                       const float* gradients) const {
  if (!decay_.is_on() && update.clip_norm == 0) {
    update.ApplyToRows(rows, width_, gradients);
    return;
  }
  for (float* row : rows) {
    const float* gradient = std::exchange(gradients, gradients + width_);
    if (row == nullptr) continue;
    Update own = update;
    own.settings.shrink *= decay_.Factor(EndOf(row), steps_);
    decay_.Stamp(EndOf(row), steps_);
    if (update.clip_norm > 0)
      own.settings.gradient_scale *= update.ClipFactor(SumOfSquares({gradient, gradient + width_}));
    own.ApplyToRows({&row, 1}, width_, gradient);
  }
}

Status Table::Apply(const Update& update, std::span<const uint64_t> keys,
                    std::span<const uint32_t> features, std::span<const uint32_t> rows,
                    std::span<const float> gradients, ThreadPool& pool) {
  OARLOCK_CHECK(gradients.size() == keys.size() * width_);
  fresh_.resize(keys.size() + 1);
  size_t fresh = 0;
  for (uint32_t i = 0; i < keys.size(); ++i) {
    fresh_[fresh] = i;
    fresh += rows[i] == 0 ? 1 : 0;
  }
  OARLOCK_ASSIGN(const uint32_t first_row, store_.Extend(fresh));
  changes_.AddRows(first_row, fresh, /*changed=*/true);
  values_.resize(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    const uint32_t later = rows[std::min(i + kAhead, rows.size() - 1)];
    if (later != 0 && !changes_.HasChanged(later)) simd::Prefetch(store_[later], record_bytes());
    values_[i] = nullptr;
    if (rows[i] == 0 || frozen_) continue;
    char* record = store_[rows[i]];
    changes_.BeforeUpdate(rows[i], record, record_bytes());
    values_[i] = RowRecord::Values(record);
  }

  const auto index_share = [&](int share, int shares) {
    const auto is_mine = [&](size_t n) {
      return OwnerOf(PartitionOf(keys[fresh_[n]]), shares) == share;
    };
    for (uint32_t n = 0; n < fresh; ++n) {
      if (n + kAhead < fresh && is_mine(n + kAhead))
        __builtin_prefetch(HomeOf(keys[fresh_[n + kAhead]]));
      if (is_mine(n)) Index(keys[fresh_[n]], first_row + n);
    }
  };
  const auto make_rows = [&](Range range) {
    for (size_t n = range.begin; n < range.end; ++n) {
      const size_t i = fresh_[n];
      char* record = store_[static_cast<uint32_t>(first_row + n)];
      std::memcpy(record, &keys[i], sizeof(uint64_t));
      std::memcpy(record + sizeof(uint64_t), &features[i], sizeof(uint32_t));
      float* row = RowRecord::Values(record);
      init_.Fill(keys[i], width_, row);
      std::ranges::copy(first_state_, row + width_);
      decay_.Stamp(EndOf(row), steps_);
      if (!frozen_) UpdateRows(update, {&row, 1}, &gradients[i * width_]);
    }
  };
  // Three kinds of task that touch different memory, each in as many shares as there are threads.
  const int shares =
      static_cast<int>(std::clamp<size_t>(keys.size() / kKeysPerTask, 1, pool.threads()));
  pool.Run(3 * shares, [&](int task, int) {
    const int share = task % shares;
    if (task < shares) {
      make_rows(Range::Part(fresh, shares, share));
    } else if (task < 2 * shares) {
      const Range range = Range::Part(keys.size(), shares, share);
      UpdateRows(update, std::span(values_).subspan(range.begin, range.size()),
                 gradients.data() + range.begin * width_);
    } else {
      index_share(share, shares);
    }
  });
  ++steps_;
  return OkStatus();
}

Status Table::Import(std::string_view records) {
  const size_t size = record_bytes();
  OARLOCK_CHECK(records.size() % size == 0);
  OARLOCK_ASSIGN(uint32_t row, store_.Extend(records.size() / size));
  changes_.AddRows(row, records.size() / size, /*changed=*/false);
  for (; !records.empty(); records.remove_prefix(size), ++row) {
    std::memcpy(store_[row], records.data(), size);
    Index(RowRecord::Key(store_[row]), row);
  }
  return OkStatus();
}

uint32_t Table::Find(uint64_t key) const {
  const RowIndex& index = partitions_[PartitionOf(key)];
  const RowIndex::Slot* slot = index.Seek(index.Home(TagOf(key)), TagOf(key));
  while (slot->row != 0 && RowRecord::Key(store_[slot->row]) != key) {
    slot = index.Seek(index.After(slot), TagOf(key));
  }
  return slot->row;
}

Status Table::Overlay(std::string_view records, Tally& replaced) {
  const size_t size = record_bytes();
  const uint64_t seed = Hash64(name_);
  for (; !records.empty(); records.remove_prefix(size)) {
    const char* record = records.data();
    const uint32_t row = Find(RowRecord::Key(record));
    if (row == 0) {
      OARLOCK_TRY(Import(records.substr(0, size)));
      continue;
    }
    replaced.Add({store_[row], size}, seed);
    std::memcpy(store_[row], record, size);
  }
  return OkStatus();
}

Slice Table::TakeSlice(int partition) {
  Slice slice = changes_.TakeCopies(partition);
  fresh_.clear();
  for (const RowIndex::Slot slot : partitions_[partition].slots()) {
    if (slot.row != 0 && changes_.Claim(slot.row)) fresh_.push_back(slot.row);
  }
  slice.records.reserve(slice.records.size() + fresh_.size() * record_bytes());
  for (size_t i = 0; i < fresh_.size(); ++i) {
    if (i + kAhead < fresh_.size()) simd::Prefetch(store_[fresh_[i + kAhead]], record_bytes());
    slice.records.append(store_[fresh_[i]], record_bytes());
  }
  return slice;
}

void Table::ForEachRecord(int partition, absl::FunctionRef<void(std::string_view)> visit) const {
  const auto slots = partitions_[partition].slots();
  for (size_t i = 0; i < slots.size(); ++i) {
    if (i + kAhead < slots.size() && slots[i + kAhead].row != 0) {
      simd::Prefetch(store_[slots[i + kAhead].row], record_bytes());
    }
    if (slots[i].row != 0) visit({store_[slots[i].row], record_bytes()});
  }
}

int64_t Table::bytes() const {
  size_t total = store_.size() * record_bytes();
  for (const RowIndex& index : partitions_) total += index.slots().size_bytes();
  return static_cast<int64_t>(total);
}

}  // namespace oarlock
