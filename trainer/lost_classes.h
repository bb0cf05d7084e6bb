#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "base/status.h"
#include "data/batch.h"

namespace oarlock {

// Whether bad rows take much more of one class than of the other. Where a class is rare, they can
// take most of it and still be a small share of all rows, and the model then predicts it too
// seldom. Each trainer judges the rows that it reads.
class LostClasses {
 public:
  // `labels` has `label_count` for each good row, and the first of those counts. A Mistake once the
  // loss is lopsided.
  Status Add(std::span<const float> labels, int label_count, std::span<const BadRow> bad_rows);

 private:
  // By class.
  std::array<int64_t, 2> kept_{};
  std::array<int64_t, 2> lost_{};
  std::array<std::string, 2> examples_;
};

}  // namespace oarlock
