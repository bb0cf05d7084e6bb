#include "table/record_set.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/hash.h"
#include "base/memory.h"

namespace oarlock {
namespace {

// The kernel would kill a load that is too large, without a word. Other pservers may be loading
// too, so the limits are read again for every few megabytes.
Status CheckRoomToLoad(int64_t held_bytes, int64_t more_bytes) {
  constexpr int64_t kStrideBytes = int64_t{8} << 20;
  if (held_bytes / kStrideBytes == (held_bytes + more_bytes) / kStrideBytes) return OkStatus();
  const Status status = RequireFreeMemory(more_bytes + 2 * kStrideBytes);
  if (status.ok()) return OkStatus();
  return Error(status.code(), "the tables are too large to load into memory: after ",
               SizeText(held_bytes), " of one, ", Message(status),
               ". Run again with more memory; a job can also have more pservers on other machines");
}

}  // namespace

// Sightings turn over fast, which must not cost the rows their increments.
RecordSet::RecordSet(std::string name, const RowLayout& layout)
    : name_(std::move(name)),
      layout_(layout),
      store_(layout.record_bytes()),
      changes_(name_, /*always_tallies=*/layout.width() == 0) {
  constexpr int kLeast = 32;
  tablets_.reserve(kTablets);
  for (int i = 0; i < kTablets; ++i) tablets_.emplace_back(kLeast + i % kLeast, &index_bytes_);
}

const RowIndex::Slot* RecordSet::SlotOf(uint64_t key) const {
  const RowIndex& index = tablets_[TabletOf(key)];
  const RowIndex::Slot* slot = index.Seek(index.Home(TagOf(key)), TagOf(key));
  while (slot->row != 0 && RowRecord::Key(store_[slot->row]) != key)
    slot = index.Seek(index.After(slot), TagOf(key));
  return slot;
}

StatusOr<uint32_t> RecordSet::Extend(size_t count) {
  OARLOCK_ASSIGN(const uint32_t first, store_.Extend(count));
  changes_.AddRows(first, count, /*is_new=*/true);
  return first;
}

void RecordSet::BeforeUpdate(std::span<const uint32_t> rows, ThreadPool& pool) {
  if (size() == 0) return;
  const std::span places = unchanged_.Pick(rows.size(), pool, [this, rows](size_t i) {
    return static_cast<size_t>(rows[i] != 0) & static_cast<size_t>(!changes_.HasChanged(rows[i]));
  });
  for (size_t i = 0; i < places.size(); ++i) {
    if (i + kAhead < places.size())
      simd::Prefetch(store_[rows[places[i + kAhead]]], record_bytes());
    BeforeUpdate(rows[places[i]]);
  }
}

void RecordSet::Remove(uint64_t key) {
  const RowIndex::Slot* slot = SlotOf(key);
  OARLOCK_CHECK(slot->row != 0);
  const std::string_view record(store_[slot->row], record_bytes());
  journal_.NoteRemoved(record);
  changes_.BeforeRemoval(slot->row, record);
  Erase(key, slot);
}

// These are ordinary changes, so a cut that is being read, and the next one, stay right.
Status RecordSet::Rewind() {
  if (!journal_.is_on()) return absl::AbortedError("the step evicted too much to be taken back");
  const Journal undone = std::exchange(journal_, {});
  const size_t size = record_bytes();
  for (std::string_view records = undone.removed(); !records.empty(); records.remove_prefix(size)) {
    OARLOCK_ASSIGN(const uint32_t row, Extend(1));
    records.copy(store_[row], size);
    Index(RowRecord::Key(store_[row]), row);
  }
  for (std::string_view records = undone.updated(); !records.empty(); records.remove_prefix(size)) {
    const char* record = records.data();
    const uint32_t row = Find(RowRecord::Key(record));
    BeforeUpdate(row);
    std::memcpy(store_[row], record, size);
  }
  for (const uint64_t key : undone.created()) Remove(key);
  return OkStatus();
}

void RecordSet::Erase(uint64_t key, const RowIndex::Slot* slot) {
  const uint32_t row = slot->row;
  const auto last = static_cast<uint32_t>(store_.size());
  tablets_[TabletOf(key)].Erase(slot);
  if (row != last) {
    const uint64_t moved = RowRecord::Key(store_[last]);
    tablets_[TabletOf(moved)].Renumber(SlotOf(moved), row);
    std::memcpy(store_[row], store_[last], record_bytes());
  }
  changes_.MoveLastTo(row);
  store_.DropLast();
}

Status RecordSet::Import(std::string_view records) {
  const size_t size = record_bytes();
  OARLOCK_CHECK(records.size() % size == 0);
  OARLOCK_TRY(CheckRoomToLoad(static_cast<int64_t>(store_.size() * size), std::ssize(records)));
  OARLOCK_ASSIGN(uint32_t row, store_.Extend(records.size() / size));
  changes_.AddRows(row, records.size() / size, /*is_new=*/false);
  for (; !records.empty(); records.remove_prefix(size), ++row) {
    std::memcpy(store_[row], records.data(), size);
    Index(RowRecord::Key(store_[row]), row);
  }
  return OkStatus();
}

Status RecordSet::Overlay(std::string_view records, Tally& replaced) {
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

void RecordSet::Strike(std::span<const uint64_t> keys, Tally& replaced) {
  const uint64_t seed = Hash64(name_);
  for (const uint64_t key : keys) {
    const RowIndex::Slot* slot = SlotOf(key);
    if (slot->row == 0) continue;
    replaced.Add({store_[slot->row], record_bytes()}, seed);
    Erase(key, slot);
  }
}

Slice RecordSet::TakeSlice(int tablet) {
  Slice slice = changes_.TakeCopies(tablet);
  // Neither which slots are in use nor which rows are wanted can be predicted, so neither branches.
  const std::span slots = tablets_[tablet].slots();
  picked_.resize(slots.size());
  size_t used = 0;
  for (const RowIndex::Slot slot : slots) {
    picked_[used] = slot.row;
    used += slot.row != 0 ? 1 : 0;
  }
  const std::span rows = changes_.Claim(std::span(picked_).first(used));
  const size_t bytes = record_bytes();
  const RowStore::View records = store_.view();
  slice.records.resize(slice.records.size() + rows.size() * bytes);
  char* out = slice.records.data() + slice.records.size() - rows.size() * bytes;
  constexpr size_t kRowsAhead = 2 * kAhead;
  for (size_t i = 0; i < rows.size(); ++i, out += bytes) {
    if (i + kRowsAhead < rows.size()) simd::Prefetch(records[rows[i + kRowsAhead]], bytes);
    std::memcpy(out, records[rows[i]], bytes);
  }
  return slice;
}

}  // namespace oarlock
