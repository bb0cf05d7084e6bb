#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "table/changes.h"
#include "table/journal.h"
#include "table/picker.h"
#include "table/row_index.h"
#include "table/row_layout.h"
#include "table/row_store.h"
#include "table/tablet.h"

namespace oarlock {

// Records of one layout by key, and their changes from cut to cut. They are numbered from 1 with no
// gaps, so a removal gives one other record a new number. Const methods may run together; the
// others need the set alone.
class RecordSet {
 public:
  // How far prefetching runs ahead.
  static constexpr size_t kAhead = 16;

  RecordSet(std::string name, const RowLayout& layout);

  char* operator[](uint32_t row) const { return store_[row]; }
  // The number of the key's record, or 0.
  uint32_t Find(uint64_t key) const { return SlotOf(key)->row; }
  // Calls visit(i, Find(keys[i]), record) for each key in turn, with the record's first
  // `wanted_bytes` in the cache.
  template <typename Visitor>
  void FindEach(std::span<const uint64_t> keys, size_t wanted_bytes, Visitor visit) const;
  // Calls visit(record), which must not change the set.
  template <typename Visitor>
  void ForEach(int tablet, Visitor visit) const;

  // Returns the first of `count` new numbers. The caller writes each record, and indexes it.
  StatusOr<uint32_t> Extend(size_t count);
  // Threads may call it together for different tablets.
  void Index(uint64_t key, uint32_t row) { tablets_[TabletOf(key)].Insert(TagOf(key), row); }
  OARLOCK_INLINE void PrefetchIndex(uint64_t key) const {
    RowIndex::Prefetch(tablets_[TabletOf(key)].Home(TagOf(key)));
  }
  void BeforeUpdate(uint32_t row) { changes_.BeforeUpdate(row, store_[row], record_bytes()); }
  // For each of `rows` that is not 0.
  void BeforeUpdate(std::span<const uint32_t> rows, ThreadPool& pool);
  // The key must have a record.
  void Remove(uint64_t key);
  // As RowIndex::Fit, for the records that the tablet has and `more`.
  void Fit(int tablet, int64_t more = 0) { tablets_[tablet].Fit(size(tablet) + more); }

  // Remove notes its record there. Whoever updates or creates a record must note that.
  Journal& journal() { return journal_; }
  // Brings back the records of the journal's beginning, under numbers that may differ. kAborted
  // if the journal is off.
  Status Rewind();

  // These take what a checkpoint holds, which counts as no change. Import needs new keys.
  Status Import(std::string_view records);
  Status Overlay(std::string_view records, Tally& replaced);
  void Strike(std::span<const uint64_t> keys, Tally& replaced);

  // Freezes all records, or the changed ones, as they are now. Until EndCut or the next cut,
  // TakeSlice gives each tablet once, whatever has happened since.
  void Cut(bool only_changed) { changes_.Cut(only_changed); }
  Slice TakeSlice(int tablet);
  void EndCut() { changes_.EndCut(); }
  const Changes& changes() const { return changes_; }

  const std::string& name() const { return name_; }
  const RowLayout& layout() const { return layout_; }
  size_t record_bytes() const { return store_.record_bytes(); }
  int64_t size() const { return static_cast<int64_t>(store_.size()); }
  int64_t size(int tablet) const { return static_cast<int64_t>(tablets_[tablet].rows()); }
  int64_t bytes() const { return size() * static_cast<int64_t>(record_bytes()) + index_bytes_; }
  // Where the next `count` records will go.
  std::span<char> Spare(size_t count) const { return store_.Spare(count); }

 private:
  // The tablet comes from the other end of the same mix.
  static uint32_t TagOf(uint64_t key) { return static_cast<uint32_t>(Mix64(key)); }

  // The key's, or an empty one.
  const RowIndex::Slot* SlotOf(uint64_t key) const;
  void Erase(uint64_t key, const RowIndex::Slot* slot);

  std::string name_;
  RowLayout layout_;
  RowStore store_;
  std::atomic<int64_t> index_bytes_ = 0;
  std::vector<RowIndex> tablets_;
  Changes changes_;
  Journal journal_;

  // Scratch.
  Picker unchanged_;
  std::vector<uint32_t> picked_;
};

// A lookup misses the cache twice, at the slot and at the record. So three stages work on keys some
// way apart, and each asks for the memory of the next.
template <typename Visitor>
OARLOCK_INLINE void RecordSet::FindEach(std::span<const uint64_t> keys, size_t wanted_bytes,
                                        Visitor visit) const {
  constexpr size_t kLag = 16;
  struct Probe {
    const RowIndex* index;
    const RowIndex::Slot* home;
    const char* record;
    uint32_t tag;
    uint32_t row;
  };
  std::array<Probe, 2 * kLag> probes;
  if (size() == 0) {
    for (size_t i = 0; i < keys.size(); ++i) visit(i, 0, nullptr);
    return;
  }
  // Copies, so that the compiler knows that no store changes them.
  const RowIndex* const tablets = tablets_.data();
  const RowStore::View records = store_.view();
  for (size_t turn = 0; turn < keys.size() + 2 * kLag; ++turn) {
    Probe& probe = probes[turn % probes.size()];
    if (const size_t i = turn - 2 * kLag; i < keys.size()) [[likely]] {
      if ((probe.row != 0) & (RowRecord::Key(probe.record) != keys[i])) [[unlikely]]
        probe.record = records[probe.row = Find(keys[i])];
      visit(i, probe.row, probe.record);
    }
    if (turn < keys.size()) [[likely]] {
      probe.index = tablets + TabletOf(keys[turn]);
      probe.home = probe.index->Home(probe.tag = TagOf(keys[turn]));
      RowIndex::Prefetch(probe.home);
    }
    if (const size_t i = turn - kLag; i < keys.size()) [[likely]] {
      Probe& earlier = probes[i % probes.size()];
      // Record 0 is there, though not in use.
      earlier.record = records[earlier.row = earlier.index->Seek(earlier.home, earlier.tag)->row];
      simd::Prefetch(earlier.record, wanted_bytes);
    }
  }
}

template <typename Visitor>
void RecordSet::ForEach(int tablet, Visitor visit) const {
  const auto slots = tablets_[tablet].slots();
  for (size_t i = 0; i < slots.size(); ++i) {
    if (i + kAhead < slots.size() && slots[i + kAhead].row != 0)
      simd::Prefetch(store_[slots[i + kAhead].row], record_bytes());
    if (slots[i].row != 0) visit(static_cast<const char*>(store_[slots[i].row]));
  }
}

}  // namespace oarlock
