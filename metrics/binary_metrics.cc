#include "metrics/binary_metrics.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

namespace oarlock {

void BinaryMetrics::Add(std::span<const float> predictions, std::span<const float> labels) {
  constexpr double kLeast = std::numeric_limits<float>::epsilon();
  for (size_t i = 0; i < predictions.size(); ++i) {
    const bool positive = labels[i] > 0;
    const double p = predictions[i];
    loss_sum_.Add(-std::log(std::clamp(positive ? p : 1 - p, kLeast, 1 - kLeast)));
    // Adding zero turns -0 into 0, with which it ties.
    Count(std::bit_cast<uint32_t>(predictions[i] + 0.0F), positive ? Counts{0, 1} : Counts{1, 0});
  }
}

void BinaryMetrics::Count(uint32_t bits, Counts counts) {
  Counts& bin = bins_[bits >> dropped_bits_];
  bin.negatives += counts.negatives;
  bin.positives += counts.positives;
  rows_ += counts.negatives + counts.positives;
  while (bins_.size() > most_bins_) Coarsen();
}

void BinaryMetrics::Coarsen() {
  ++dropped_bits_;
  for (const auto& [bits, counts] : std::exchange(bins_, {})) {
    Counts& bin = bins_[bits >> 1];
    bin.negatives += counts.negatives;
    bin.positives += counts.positives;
  }
}

Status BinaryMetrics::Merge(const pb::BinaryMetricsState& other) {
  if (other.negatives_size() != other.bins_size() || other.positives_size() != other.bins_size() ||
      other.dropped_bits() < 0 || other.dropped_bits() >= 32) {
    return Error(StatusCode::kInternal, "malformed metrics");
  }
  while (dropped_bits_ < other.dropped_bits()) Coarsen();
  for (int i = 0; i < other.bins_size(); ++i) {
    Count(other.bins(i) << other.dropped_bits(), {other.negatives(i), other.positives(i)});
  }
  loss_sum_.Merge(other.loss_sum());
  return OkStatus();
}

pb::BinaryMetricsState BinaryMetrics::State() const {
  std::vector<std::pair<uint32_t, Counts>> sorted(bins_.begin(), bins_.end());
  // A negative float has its top bit set, and is the lower the higher its other bits are.
  std::ranges::sort(sorted, {}, [&](const auto& bin) {
    const auto bits = std::bit_cast<int32_t>(bin.first << dropped_bits_);
    return bits < 0 ? bits ^ INT32_MAX : bits;
  });
  pb::BinaryMetricsState state;
  state.set_dropped_bits(dropped_bits_);
  *state.mutable_loss_sum() = loss_sum_.State();
  for (const auto& [bits, counts] : sorted) {
    state.add_bins(bits);
    state.add_negatives(counts.negatives);
    state.add_positives(counts.positives);
  }
  return state;
}

std::optional<double> BinaryMetrics::Auc() const {
  const pb::BinaryMetricsState state = State();
  double negatives = 0;
  double positives = 0;
  double ordered_pairs = 0;
  for (int i = 0; i < state.bins_size(); ++i) {
    const auto bin_negatives = static_cast<double>(state.negatives(i));
    const auto bin_positives = static_cast<double>(state.positives(i));
    ordered_pairs += bin_positives * (negatives + bin_negatives / 2);
    negatives += bin_negatives;
    positives += bin_positives;
  }
  if (negatives == 0 || positives == 0 || std::isnan(loss_sum_.value())) return std::nullopt;
  return ordered_pairs / negatives / positives;
}

bool BinaryMetrics::HasRawScores() const {
  constexpr float kRounding = 1e-6F;
  return std::ranges::any_of(bins_, [&](const auto& bin) {
    const auto prediction = std::bit_cast<float>(bin.first << dropped_bits_);
    return prediction < -kRounding || prediction > 1 + kRounding;
  });
}

std::optional<double> BinaryMetrics::LogLoss() const {
  if (rows_ == 0 || std::isnan(loss_sum_.value()) || HasRawScores()) return std::nullopt;
  return loss_sum_.value() / static_cast<double>(rows_);
}

}  // namespace oarlock
