#include "tuning/sortedness.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/random.h"
#include "job/choices.h"

namespace oarlock {
namespace {

// Counts how often neighbours in a shard differ, and how often a row differs from any other.
class Neighbours {
 public:
  explicit Neighbours(const LoadedRows& rows) {
    Random random({rows.size()});
    for (size_t row = 1; row < rows.size(); ++row) {
      if (rows.shards[row] == rows.shards[row - 1])
        pairs_.push_back({row, random.Below(rows.size())});
    }
  }

  // Whether neighbours differ less often, by this share and by more than chance explains.
  bool AreCloser(double by_share, auto differ) const {
    double near = 0;
    double far = 0;
    for (const auto& [row, stranger] : pairs_) {
      near += differ(row, row - 1);
      far += differ(row, stranger);
    }
    return far - near > by_share * far + 3 * std::sqrt(far);
  }

 private:
  struct Pair {
    size_t row;
    size_t stranger;
  };
  std::vector<Pair> pairs_;
};

// Whether neighbours tend to be below, at or above the median together. A missing number is low.
bool AreSorted(const Neighbours& neighbours, std::vector<double> values) {
  constexpr double kCloser = 0.2;
  std::ranges::replace_if(values, [](double x) { return std::isnan(x); }, -HUGE_VAL);
  std::vector<double> ranked = values;
  const auto middle = ranked.begin() + std::ssize(ranked) / 2;
  std::ranges::nth_element(ranked, middle);
  const double median = *middle;
  const auto side = [&](size_t row) { return values[row] <=> median; };
  return neighbours.AreCloser(kCloser, [&](size_t a, size_t b) { return side(a) != side(b); });
}

}  // namespace

Sortedness MeasureSortedness(const LoadedRows& rows) {
  constexpr double kSameKey = 0.03;
  Sortedness sorted;
  if (rows.size() == 0) return sorted;
  const Neighbours neighbours(rows);
  const auto are_sorted = [&](auto value_of) {
    std::vector<double> values(rows.size());
    for (size_t row = 0; row < values.size(); ++row) values[row] = value_of(row);
    return AreSorted(neighbours, std::move(values));
  };
  for (size_t i = 0; i < rows.LabelsOf(0).size() && !sorted.by_label; ++i)
    sorted.by_label = are_sorted([&](size_t row) { return rows.LabelsOf(row)[i]; });
  for (size_t i = 0; i < rows.numbers.size() / rows.size() && !sorted.by_feature; ++i)
    sorted.by_feature = are_sorted([&](size_t row) { return rows.NumberOf(row, i); });
  for (const SparseValues& feature : rows.batch.sparse) {
    if (sorted.by_feature || !feature.offsets.empty()) continue;
    sorted.by_feature = neighbours.AreCloser(
        kSameKey, [&](size_t a, size_t b) { return feature.keys[a] != feature.keys[b]; });
  }
  return sorted;
}

int SlicesFor(Sortedness sorted, int64_t epoch_rows, int shard_rows) {
  constexpr int kLeastSliceRows = 8;
  // Few rows may have all their positives in one shard, and few steps to even that out.
  const int most = sorted.by_label && epoch_rows < kLargeJobRows ? 64 : 16;
  // The rows that an epoch may read. Nearly every large log is sorted by some feature, such as its
  // time, and that does it little harm.
  const int64_t budget = sorted.by_label ? 1'000'000'000 : 16'000'000;
  if (!sorted.by_label && !sorted.by_feature) return 1;
  const int64_t slices = std::min<int64_t>(budget / epoch_rows, shard_rows / kLeastSliceRows);
  return static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(slices, 1, most)));
}

}  // namespace oarlock
