#include "metrics/binary_metrics.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

namespace oarlock {

double LogLossOf(double chance_of_label) {
  constexpr double kLeast = std::numeric_limits<float>::epsilon();
  return -std::log(std::clamp(chance_of_label, kLeast, 1 - kLeast));
}

void BinaryMetrics::Add(std::span<const float> predictions, std::span<const float> labels) {
  for (size_t i = 0; i < predictions.size(); ++i) Add(predictions[i], labels[i] > 0, 1);
}

void BinaryMetrics::Add(float prediction, bool is_positive, float weight) {
  const double p = prediction;
  loss_sum_.Add(weight * LogLossOf(is_positive ? p : 1 - p));
  Counts counts;
  (is_positive ? counts.positives : counts.negatives).Add(weight);
  // Adding zero turns -0 into 0, with which it ties.
  Count(std::bit_cast<uint32_t>(prediction + 0.0F), counts);
}

void BinaryMetrics::Count(uint32_t bits, const Counts& counts) {
  AddToBin(bits >> dropped_bits_, counts);
  weight_.Merge(counts.negatives);
  weight_.Merge(counts.positives);
  while (bins_.size() > most_bins_) Coarsen();
}

void BinaryMetrics::AddToBin(uint32_t bin, const Counts& counts) {
  const auto [entry, is_new] = bins_.try_emplace(bin, counts_.size());
  Counts& sums = is_new ? counts_.emplace_back() : counts_[entry->second];
  sums.negatives.Merge(counts.negatives);
  sums.positives.Merge(counts.positives);
}

void BinaryMetrics::Coarsen() {
  ++dropped_bits_;
  const std::deque<Counts> finer = std::exchange(counts_, {});
  for (const auto& [bits, place] : std::exchange(bins_, {})) AddToBin(bits >> 1, finer[place]);
}

Status BinaryMetrics::Merge(const pb::BinaryMetricsState& other) {
  if (other.negatives_size() != other.bins_size() || other.positives_size() != other.bins_size() ||
      other.dropped_bits() < 0 || other.dropped_bits() >= 32) {
    return Error(StatusCode::kInternal, "malformed metrics");
  }
  while (dropped_bits_ < other.dropped_bits()) Coarsen();
  for (int i = 0; i < other.bins_size(); ++i) {
    Counts counts;
    counts.negatives.Merge(other.negatives(i));
    counts.positives.Merge(other.positives(i));
    Count(other.bins(i) << other.dropped_bits(), counts);
  }
  loss_sum_.Merge(other.loss_sum());
  return OkStatus();
}

std::vector<std::pair<uint32_t, uint32_t>> BinaryMetrics::RisingBins() const {
  std::vector<std::pair<uint32_t, uint32_t>> sorted(bins_.begin(), bins_.end());
  // A negative float has its top bit set, and is the lower the higher its other bits are.
  std::ranges::sort(sorted, {}, [&](const auto& bin) {
    const auto bits = std::bit_cast<int32_t>(bin.first << dropped_bits_);
    return bits < 0 ? bits ^ INT32_MAX : bits;
  });
  return sorted;
}

pb::BinaryMetricsState BinaryMetrics::State() const {
  pb::BinaryMetricsState state;
  state.set_dropped_bits(dropped_bits_);
  *state.mutable_loss_sum() = loss_sum_.State();
  for (const auto& [bits, place] : RisingBins()) {
    const Counts& counts = counts_[place];
    state.add_bins(bits);
    *state.add_negatives() = counts.negatives.State();
    *state.add_positives() = counts.positives.State();
  }
  return state;
}

std::optional<double> BinaryMetrics::Auc() const {
  double negatives = 0;
  double positives = 0;
  double ordered_pairs = 0;
  for (const auto& [bits, place] : RisingBins()) {
    const Counts& counts = counts_[place];
    const double bin_negatives = counts.negatives.value();
    const double bin_positives = counts.positives.value();
    ordered_pairs += bin_positives * (negatives + bin_negatives / 2);
    negatives += bin_negatives;
    positives += bin_positives;
  }
  if (negatives == 0 || positives == 0 || std::isnan(loss_sum_.value())) return std::nullopt;
  return ordered_pairs / negatives / positives;
}

bool BinaryMetrics::HasRawScores() const {
  return std::ranges::any_of(bins_, [&](const auto& bin) {
    return IsRawScore(std::bit_cast<float>(bin.first << dropped_bits_));
  });
}

std::optional<double> BinaryMetrics::LogLoss() const {
  if (weight_.value() == 0 || std::isnan(loss_sum_.value()) || HasRawScores()) return std::nullopt;
  return loss_sum_.value() / weight_.value();
}

}  // namespace oarlock
