// The rows that data.eval_fraction holds out. A file is cut into runs of 1/fraction rows, and one
// row of each is drawn. So the count is known without a look at the rows, and yet a pattern in
// their order cannot meet a pattern in the draw. Stored jobs depend on which rows these are.
//
// With data.eval_time, the latest rows are held out instead, and indexing counts them.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/random.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// By default, it passes every row. It is a value.
class RowFilter {
 public:
  static constexpr int64_t kParts = 1'000'000;

  RowFilter() = default;
  static RowFilter Training(const pb::DataConfig& data) { return {data, false}; }
  static RowFilter Evaluation(const pb::DataConfig& data) {
    return {data, data.has_eval_fraction()};
  }
  // The rows that the job trains where `manifest` stands.
  static RowFilter Of(const pb::Manifest& manifest) {
    return {manifest.job().data(), manifest.has_latest_rows()};
  }

  bool is_by_time() const { return is_by_time_; }

  // `is_latest` counts only if the filter is by time.
  bool Passes(int32_t file, int64_t row, bool is_latest = false) const {
    if (is_by_time_) return is_latest == passes_held_;
    return held_parts_ == 0 || (Drawn(file, RunOf(row)) == row) == passes_held_;
  }

  // How many rows pass.
  int64_t Count(int32_t file, const pb::DataFile& all) const {
    return Count(file, 0, all.rows(), all.latest_rows());
  }
  int64_t Count(int32_t file, const pb::Shard& shard) const {
    return Count(file, shard.first_row(), shard.rows(), shard.latest_rows());
  }

 private:
  RowFilter(const pb::DataConfig& data, bool passes_held)
      : held_parts_(std::llround(data.eval_fraction() * kParts)),
        passes_held_(passes_held),
        is_by_time_(data.has_eval_time()) {}

  int64_t Count(int32_t file, int64_t first, int64_t rows, int64_t latest) const {
    if (held_parts_ == 0) return rows;
    const auto held_before = [&](int64_t row) {
      return RunOf(row) + (Drawn(file, RunOf(row)) < row ? 1 : 0);
    };
    const int64_t held = is_by_time_ ? latest : held_before(first + rows) - held_before(first);
    return passes_held_ ? held : rows - held;
  }

  int64_t RunOf(int64_t row) const { return row * held_parts_ / kParts; }
  int64_t StartOf(int64_t run) const { return (run * kParts + held_parts_ - 1) / held_parts_; }
  int64_t Drawn(int32_t file, int64_t run) const {
    Random random({static_cast<uint64_t>(file), static_cast<uint64_t>(run)});
    return StartOf(run) + static_cast<int64_t>(random.Below(StartOf(run + 1) - StartOf(run)));
  }

  int64_t held_parts_ = 0;
  bool passes_held_ = false;
  bool is_by_time_ = false;
};

}  // namespace oarlock
