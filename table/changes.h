#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock {

// The count and digest of some records.
struct Tally {
  int64_t records = 0;
  uint64_t low = 0;
  uint64_t high = 0;

  // `seed` is the hash of the table's name.
  void Add(std::string_view record, uint64_t seed);
  bool operator==(const Tally&) const = default;
};

// One tablet as it was at a cut: all its rows, or those that had changed since the cut before.
struct Slice {
  std::string records;
  // With changed rows: the keys of the cut before that were removed, though they may be back; and
  // what that cut held for those, and for the changed rows.
  std::vector<uint64_t> removed;
  Tally replaced;
};

// Knows which of a table's rows have changed since the last cut, and keeps that cut readable while
// training goes on: a row that is about to change before it was taken is copied first. It owns
// those copies. Not thread-safe.
class Changes {
 public:
  // With `always_tallies`, can_cut_changes stays true.
  Changes(std::string_view table, bool always_tallies);

  // Call one of these for each row that a step touches. Rows are numbered from 1.
  void BeforeUpdate(uint32_t row, const char* record, size_t bytes) {
    if (!Has(changed_, row)) [[unlikely]]
      BeforeFirstUpdate(row, {record, bytes});
  }
  void BeforeRemoval(uint32_t row, std::string_view record);
  // Unless they are new, they count as part of the last cut.
  void AddRows(uint32_t first, size_t count, bool is_new);

  // `row` is gone, and the last row takes its number.
  void MoveLastTo(uint32_t row);
  bool HasChanged(uint32_t row) const { return Has(changed_, row); }

  // Ends any earlier cut.
  void Cut(bool only_changed);
  // Whether the row is still to be taken for the cut. It then no longer is.
  bool Claim(uint32_t row) {
    if (row / 64 >= pending_.size() || !Has(pending_, row)) return false;
    pending_[row / 64] ^= Bit(row);
    return true;
  }
  // Claims each of these distinct rows. Those that were still to be taken are moved to the front,
  // and returned.
  std::span<uint32_t> Claim(std::span<uint32_t> rows);
  // The tablet's rows that were copied. Claim tells which to add.
  Slice TakeCopies(int tablet);
  void EndCut();

  int64_t changed_rows() const { return changed_rows_; }
  // Tallying a row costs a hash, which is wasted where most rows change between two cuts. Once that
  // has happened, only a cut of all rows can be made, until fewer change again.
  bool can_cut_changes() const { return tallying_; }
  size_t copied_bytes() const { return copied_bytes_; }

 private:
  using Bits = std::vector<uint64_t>;

  static uint64_t Bit(uint32_t row) { return uint64_t{1} << row % 64; }
  static bool Has(const Bits& bits, uint32_t row) { return (bits[row / 64] & Bit(row)) != 0; }
  void BeforeFirstUpdate(uint32_t row, std::string_view record);

  uint64_t seed_;
  bool always_tallies_;
  size_t end_row_ = 0;
  Bits changed_;
  Bits new_;
  int64_t changed_rows_ = 0;
  size_t updated_rows_ = 0;  // Those of the last cut that have changed or gone.
  bool tallying_ = true;
  std::vector<Slice> since_cut_;  // By tablet, with no records; or empty.

  Bits pending_;
  std::vector<Slice> cut_;  // By tablet, or empty.
  size_t copied_bytes_ = 0;
};

}  // namespace oarlock
