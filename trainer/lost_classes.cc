#include "trainer/lost_classes.h"

#include <algorithm>

#include <absl/strings/str_format.h>

namespace oarlock {

Status LostClasses::Add(std::span<const float> labels, int label_count,
                        std::span<const BadRow> bad_rows) {
  // More than one damaged stretch of a file that is sorted by label is likely to have.
  constexpr int64_t kLeastLost = 20;
  constexpr double kMostExtraShare = 0.05;
  for (size_t i = 0; i < labels.size(); i += label_count) ++kept_[labels[i] > 0 ? 1 : 0];
  for (const BadRow& row : bad_rows) {
    if (!row.is_positive) continue;
    const size_t y = *row.is_positive ? 1 : 0;
    if (lost_[y]++ == 0) examples_[y] = row.reason;
  }
  const auto share = [&](size_t y) {
    return static_cast<double>(lost_[y]) /
           static_cast<double>(std::max<int64_t>(lost_[y] + kept_[y], 1));
  };
  const auto name = [](size_t y) { return y == 1 ? "positive" : "negative"; };
  for (const size_t y : {1, 0}) {
    // A loss in the common class runs into the limit on all rows.
    const bool is_rarer = kept_[y] + lost_[y] < kept_[1 - y];
    if (!is_rarer || lost_[y] < kLeastLost || share(y) < 2 * share(1 - y) + kMostExtraShare)
      continue;
    return Mistake(absl::StrFormat(
        "%.3g%% of the %s rows are bad, but %.3g%% of the %s ones, so the model would predict that "
        "class too seldom. Of one: %s. Mend those rows, which rejected.tsv lists. To train without "
        "them, set data.max_bad_rows to a count or a share, such as 1%%",
        100 * share(y), name(y), 100 * share(1 - y), name(1 - y), examples_[y]));
  }
  return OkStatus();
}

}  // namespace oarlock
