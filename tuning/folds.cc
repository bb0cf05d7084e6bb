#include "tuning/folds.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <tuple>

#include <absl/container/flat_hash_map.h>

#include "base/random.h"

namespace oarlock {
namespace {

struct Fingerprints {
  std::vector<uint64_t> of_row;  // Of its features.
  double chance_of_match = 1;    // For two rows, if the features were independent.

  void AddColumn(auto value_of) {
    absl::flat_hash_map<uint64_t, int64_t> counts;
    int64_t pairs = 0;
    for (size_t row = 0; row < of_row.size(); ++row) {
      const uint64_t value = value_of(row);
      pairs += 2 * counts[value]++ + 1;
      of_row[row] = Mix64(of_row[row] + value) + 1;
    }
    chance_of_match *= static_cast<double>(pairs) / std::pow(static_cast<double>(of_row.size()), 2);
  }
};

// The numbers count as one column, because the ramps of a number are far from independent.
Fingerprints FingerprintsOf(const LoadedRows& rows) {
  Fingerprints prints{std::vector<uint64_t>(rows.size())};
  const size_t width = rows.batch.dense.size() / rows.size();
  prints.AddColumn([&](size_t row) {
    uint64_t hash = 0;
    for (const float x : std::span(rows.batch.dense).subspan(row * width, width))
      hash = Mix64(hash + std::bit_cast<uint32_t>(x)) + 1;
    return hash;
  });
  for (const SparseValues& values : rows.batch.sparse) {
    prints.AddColumn([&](size_t row) {
      if (values.offsets.empty()) return values.keys[row];
      uint64_t hash = 0;
      for (int64_t i = values.offsets[row]; i < values.offsets[row + 1]; ++i)
        hash = Mix64(hash + values.keys[i]) + 1;
      return hash;
    });
  }
  return prints;
}

// For each row, the place in `order` of the first row with its features. Empty unless such rows are
// copies: few rows could match by chance, and the labels of those that match nearly always match
// too. Otherwise they are separate events, which new rows will also resemble.
std::vector<uint32_t> OriginalsOf(const LoadedRows& rows, const std::vector<uint32_t>& order) {
  constexpr double kMostByChance = 0.1;
  const Fingerprints prints = FingerprintsOf(rows);
  const auto differ = [&](uint32_t a, uint32_t b) {
    return std::ranges::equal(rows.LabelsOf(a), rows.LabelsOf(b)) ? 0 : 1;
  };
  absl::flat_hash_map<uint64_t, uint32_t> firsts;
  std::vector<uint32_t> first(order.size());
  double matches_that_differ = 0;
  double others_that_differ = 0;
  for (uint32_t place = 0; place < order.size(); ++place) {
    const uint32_t row = order[place];
    first[row] = firsts.try_emplace(prints.of_row[row], place).first->second;
    if (first[row] == place) continue;
    matches_that_differ += differ(row, order[first[row]]);
    others_that_differ += differ(row, order[place - 1]);
  }
  const auto distinct = static_cast<double>(firsts.size());
  const bool are_copies = prints.chance_of_match * distinct < kMostByChance &&
                          matches_that_differ < kMostByChance * others_that_differ;
  if (!are_copies) first.clear();
  return first;
}

}  // namespace

std::vector<Fold> FoldsOf(const LoadedRows& rows, uint64_t seed) {
  constexpr size_t kParts = 5;  // One of which is held out at a time.
  constexpr size_t kLeastHeld = 1000;
  constexpr size_t kMostHeld = 50'000;
  std::vector<uint32_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  Random({seed, rows.size()}).Shuffle(std::span(order));
  const size_t held = std::min(rows.size() / kParts, kMostHeld);
  size_t count = std::min((kLeastHeld + held - 1) / held, kParts);
  if (!rows.times.empty()) count = 1;
  const std::vector<uint32_t> originals = OriginalsOf(rows, order);
  std::vector<uint32_t> places(order.size());
  for (uint32_t place = 0; place < order.size(); ++place) places[order[place]] = place;
  std::ranges::sort(order, {}, [&](uint32_t row) {
    const bool has_time = !rows.times.empty() && !std::isnan(rows.times[row]);
    // Rows with many copies are met early, so the originals' places are mixed again.
    return std::tuple(has_time ? -rows.times[row] : HUGE_VAL,
                      originals.empty() ? 0 : Mix64(originals[row] + 1), places[row]);
  });
  std::vector<Fold> folds(count);
  for (size_t fold = 0; fold < count; ++fold) {
    for (size_t i = 0; i < order.size(); ++i)
      (i / held == fold ? folds[fold].held : folds[fold].trained).push_back(order[i]);
    std::ranges::sort(folds[fold].trained);
  }
  return folds;
}

}  // namespace oarlock
