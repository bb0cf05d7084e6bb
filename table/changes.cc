#include "table/changes.h"

#include <utility>

#include "base/hash.h"
#include "base/status.h"
#include "table/row_record.h"
#include "table/tablet.h"

namespace oarlock {
namespace {

// The slices are made when the first is needed, so a table whose old rows do not change has none.
Slice& SliceOf(uint64_t key, std::vector<Slice>& slices) {
  if (slices.empty()) slices.resize(kTablets);
  return slices[TabletOf(key)];
}

}  // namespace

void Tally::Add(std::string_view record, uint64_t seed) {
  Digest digest{low, high};
  digest.Add(record, seed);
  *this = {records + 1, digest.low, digest.high};
}

Changes::Changes(std::string_view table, bool always_tallies)
    : seed_(Hash64(table)), always_tallies_(always_tallies) {}

void Changes::BeforeFirstUpdate(uint32_t row, std::string_view record) {
  changed_[row / 64] |= Bit(row);
  ++changed_rows_;
  ++updated_rows_;
  const char* bytes = record.data();
  if (tallying_) SliceOf(RowRecord::Key(bytes), since_cut_).replaced.Add(record, seed_);
  if (!Claim(row)) return;
  SliceOf(RowRecord::Key(bytes), cut_).records += record;
  copied_bytes_ += record.size();
}

void Changes::BeforeRemoval(uint32_t row, std::string_view record) {
  if (!Has(changed_, row)) BeforeFirstUpdate(row, record);
  --changed_rows_;
  const char* bytes = record.data();
  const uint64_t key = RowRecord::Key(bytes);
  if (tallying_ && !Has(new_, row)) SliceOf(key, since_cut_).removed.push_back(key);
}

void Changes::AddRows(uint32_t first, size_t count, bool is_new) {
  end_row_ = first + count;
  changed_.resize(end_row_ / 64 + 1);
  new_.resize(changed_.size());
  if (!is_new) return;
  for (uint32_t row = first; row < end_row_; ++row) {
    changed_[row / 64] |= Bit(row);
    new_[row / 64] |= Bit(row);
  }
  changed_rows_ += static_cast<int64_t>(count);
}

void Changes::MoveLastTo(uint32_t row) {
  const auto last = static_cast<uint32_t>(--end_row_);
  for (Bits* bits : {&changed_, &new_, &pending_}) {
    if (row / 64 >= bits->size()) continue;
    const bool has_last = last / 64 < bits->size() && Has(*bits, last);
    (*bits)[row / 64] = ((*bits)[row / 64] & ~Bit(row)) | (has_last ? Bit(row) : 0);
    if (has_last) (*bits)[last / 64] &= ~Bit(last);
  }
  changed_.resize(end_row_ / 64 + 1);
  new_.resize(changed_.size());
}

void Changes::Cut(bool only_changed) {
  OARLOCK_CHECK(tallying_ || !only_changed);
  EndCut();
  cut_ = std::exchange(since_cut_, {});
  pending_ = std::exchange(changed_, Bits(changed_.size()));
  new_.assign(new_.size(), 0);
  if (!only_changed) cut_ = std::vector<Slice>();
  if (!only_changed && !pending_.empty()) {
    pending_.assign(pending_.size(), ~uint64_t{0});
    pending_.back() = Bit(end_row_) - 1;
  }
  tallying_ = always_tallies_ || 2 * updated_rows_ <= end_row_;
  changed_rows_ = 0;
  updated_rows_ = 0;
}

std::span<uint32_t> Changes::Claim(std::span<uint32_t> rows) {
  const std::span pending(pending_);
  size_t claimed = 0;
  for (const uint32_t row : rows) {
    if (row / 64 >= pending.size()) continue;
    uint64_t& word = pending[row / 64];
    rows[claimed] = row;
    claimed += word >> row % 64 & 1;
    word &= ~Bit(row);
  }
  return rows.first(claimed);
}

Slice Changes::TakeCopies(int tablet) {
  if (cut_.empty()) return {};
  copied_bytes_ -= cut_[tablet].records.size();
  return std::exchange(cut_[tablet], {});
}

void Changes::EndCut() {
  pending_ = Bits();
  cut_ = std::vector<Slice>();
  copied_bytes_ = 0;
}

}  // namespace oarlock
