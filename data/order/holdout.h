// The rows that data.eval_fraction holds out. A file is cut into runs of 1/fraction rows, and one
// row of each is drawn. So the count is known without a look at the rows, and yet a pattern in
// their order cannot meet a pattern in the draw. Stored jobs depend on which rows these are.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/random.h"
#include "proto/job.pb.h"

namespace oarlock {

// By default, it passes every row.
class RowFilter {
 public:
  static constexpr int64_t kParts = 1'000'000;

  RowFilter() = default;
  static RowFilter Training(const pb::DataConfig& data) { return {data, false}; }
  static RowFilter Evaluation(const pb::DataConfig& data) {
    return {data, data.has_eval_fraction()};
  }

  bool Passes(int32_t file, int64_t row) const {
    return held_parts_ == 0 || (Drawn(file, RunOf(row)) == row) == passes_held_;
  }
  // How many of the file's first `rows` pass.
  int64_t Count(int32_t file, int64_t rows) const {
    if (held_parts_ == 0) return rows;
    const int64_t held = RunOf(rows) + (Drawn(file, RunOf(rows)) < rows ? 1 : 0);
    return passes_held_ ? held : rows - held;
  }

 private:
  RowFilter(const pb::DataConfig& data, bool passes_held)
      : held_parts_(std::llround(data.eval_fraction() * kParts)), passes_held_(passes_held) {}

  int64_t RunOf(int64_t row) const { return row * held_parts_ / kParts; }
  int64_t StartOf(int64_t run) const { return (run * kParts + held_parts_ - 1) / held_parts_; }
  int64_t Drawn(int32_t file, int64_t run) const {
    Random random({static_cast<uint64_t>(file), static_cast<uint64_t>(run)});
    return StartOf(run) + static_cast<int64_t>(random.Below(StartOf(run + 1) - StartOf(run)));
  }

  int64_t held_parts_ = 0;
  bool passes_held_ = false;
};

// The settings that evaluation reads with. Its own files need no weights.
inline pb::DataConfig EvaluationData(pb::DataConfig data) {
  if (!data.has_eval_fraction()) data.clear_weight();
  return data;
}

}  // namespace oarlock
