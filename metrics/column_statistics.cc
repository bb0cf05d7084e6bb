#include "metrics/column_statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include <absl/container/flat_hash_map.h>

#include "base/random.h"
#include "metrics/binary_metrics.h"

namespace oarlock {
namespace {

struct Tally {
  double rows = 0;
  double ones = 0;

  void Add(bool is_one) {
    ++rows;
    ones += is_one ? 1 : 0;
  }
};

// `score` gives a number from 0 to 1 for a row.
template <typename Score>
std::optional<double> AucOf(const Classes& classes, Score score) {
  constexpr int kLeastRows = 10;
  if (std::ranges::count(classes, std::optional(true)) < kLeastRows ||
      std::ranges::count(classes, std::optional(false)) < kLeastRows) {
    return std::nullopt;
  }
  std::vector<float> scores;
  std::vector<float> labels;
  for (size_t row = 0; row < classes.size(); ++row) {
    if (!classes[row]) continue;
    scores.push_back(static_cast<float>(score(row)));
    labels.push_back(*classes[row] ? 1 : 0);
  }
  BinaryMetrics metrics;
  metrics.Add(scores, labels);
  return metrics.Auc();
}

// For each, the share of them that are lower.
std::vector<double> RanksOf(const Numbers& numbers) {
  Numbers sorted = numbers;
  std::ranges::sort(sorted);
  std::vector<double> ranks;
  for (const std::optional<double>& number : numbers) {
    const auto lower = std::ranges::lower_bound(sorted, number) - sorted.begin();
    ranks.push_back(static_cast<double>(lower) / static_cast<double>(sorted.size()));
  }
  return ranks;
}

}  // namespace

// Each half of the rows is scored by the other's rates, or a unique key would look perfect.
std::optional<double> AucAlone(const KeysByRow& keys, const Classes& classes) {
  const auto half_of = [](size_t row) { return Mix64(row) & 1; };
  absl::flat_hash_map<uint64_t, std::array<Tally, 2>> tallies;
  Tally all;
  for (size_t row = 0; row < keys.size(); ++row) {
    if (!classes[row]) continue;
    all.Add(*classes[row]);
    for (const uint64_t key : keys[row]) tallies[key][half_of(row)].Add(*classes[row]);
  }
  return AucOf(classes, [&](size_t row) {
    double sum = 0;
    for (const uint64_t key : keys[row]) {
      const Tally& other = tallies[key][1 - half_of(row)];
      sum += (other.ones + all.ones / all.rows) / (other.rows + 1);
    }
    return sum / static_cast<double>(keys[row].size());
  });
}

std::optional<double> AucInOrder(const Numbers& numbers, const Classes& classes) {
  const std::vector<double> ranks = RanksOf(numbers);
  const std::optional<double> auc = AucOf(classes, [&](size_t row) { return ranks[row]; });
  return auc ? std::optional(std::max(*auc, 1 - *auc)) : std::nullopt;
}

// By the numbers' order, or by ranges of them, which also see whether one is missing.
std::optional<double> AucAlone(const Numbers& numbers, const Classes& classes) {
  constexpr uint64_t kRanges = 64;
  const std::optional<double> in_order = AucInOrder(numbers, classes);
  if (!in_order) return std::nullopt;
  KeysByRow ranges;
  for (const double rank : RanksOf(numbers))
    ranges.push_back({numbers[ranges.size()] ? static_cast<uint64_t>(rank * kRanges) : kRanges});
  return std::max(*in_order, AucAlone(ranges, classes).value_or(0));
}

// By chance, the chi-square of a pair of neighbours has a mean of 1 and a variance of at most 2.
bool IsRough(const Numbers& numbers, const Classes& classes) {
  constexpr double kMostOfOnePair = 10;  // A quantity may have a step, as from none to some.
  std::map<double, Tally> tallies;
  for (size_t row = 0; row < numbers.size(); ++row) {
    if (numbers[row] && classes[row]) tallies[*numbers[row]].Add(*classes[row]);
  }
  double sum = 0;
  double pairs = 0;
  for (auto next = tallies.begin(); next != tallies.end() && std::next(next) != tallies.end();) {
    const Tally a = next++->second;
    const Tally b = next++->second;
    const double rows = a.rows + b.rows;
    const double rate = (a.ones + b.ones) / rows;
    if (rate == 0 || rate == 1) continue;
    const double variance = rate * (1 - rate) * a.rows * b.rows / (rows - 1);
    sum += std::min(std::pow(a.ones - rate * a.rows, 2) / variance, kMostOfOnePair);
    ++pairs;
  }
  return sum > 1.1 * pairs + 4 * std::sqrt(2 * pairs);
}

// The keys that were seen once, twice and three times give the first three derivatives of the count
// of keys by rows. The curve through them is that of keys whose frequencies have a gamma law, which
// covers a fixed set of keys and a long tail alike.
int64_t EstimateDistinct(const KeysByRow& keys, std::span<const int64_t> runs, int64_t all_rows) {
  struct Sightings {
    int64_t last_run = -1;
    size_t runs = 0;  // Neighbouring rows are no independent sightings.
  };
  absl::flat_hash_map<uint64_t, Sightings> seen;
  for (size_t row = 0; row < runs.size(); ++row) {
    for (const uint64_t key : keys[row]) {
      Sightings& sightings = seen[key];
      if (std::exchange(sightings.last_run, runs[row]) != runs[row]) ++sightings.runs;
    }
  }
  std::array<double, 4> with_runs{};
  for (const auto& [key, sightings] : seen) {
    if (sightings.runs < with_runs.size()) ++with_runs[sightings.runs];
  }
  const double further = static_cast<double>(all_rows) / static_cast<double>(runs.size()) - 1;
  if (further <= 0 || with_runs[1] == 0) return std::ssize(seen);
  const double decay = 2 * with_runs[2] / with_runs[1];
  const double spread = std::clamp(3 * with_runs[3] / (with_runs[2] + 1) - decay, 1e-3, 1.0);
  const double power = 1 - decay / spread;
  const double log_growth = std::log1p(further * spread);
  const double growth =
      std::abs(power) < 1e-9 ? log_growth : std::expm1(power * log_growth) / power;
  return std::ssize(seen) + std::llround(with_runs[1] * growth / spread);
}

}  // namespace oarlock
