#include "insight/jackknife.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "metrics/binary_metrics.h"
#include "proto/objective.h"

namespace oarlock {
namespace {

double Sum(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

// Unlike a difference, it is exactly 0 if that block has everything.
double SumWithout(std::span<const double> values, size_t block) {
  return Sum(values.first(block)) + Sum(values.subspan(block + 1));
}

double Ratio(double part, double whole) { return whole > 0 ? part / whole : NAN; }

template <typename Finish>
Replicates Mean(std::span<const double> sums, std::span<const double> weights, Finish finish) {
  Replicates mean{finish(Ratio(Sum(sums), Sum(weights)))};
  for (size_t block = 0; block < sums.size(); ++block)
    mean.without_block.push_back(
        finish(Ratio(SumWithout(sums, block), SumWithout(weights, block))));
  return mean;
}

}  // namespace

double Replicates::StandardError() const {
  const auto blocks = static_cast<double>(without_block.size());
  const double mean = Sum(without_block) / blocks;
  double squares = 0;
  for (const double value : without_block) squares += (value - mean) * (value - mean);
  return std::sqrt(squares * (blocks - 1) / blocks);
}

void JackknifedMetrics::AddRow(int block, std::span<const float> predictions,
                               std::span<const float> labels, float weight) {
  if (labels_.empty()) {
    const std::vector<double> zeros(blocks_);
    labels_.assign(IsMulticlass(*data_) ? 1 : predictions.size(), {zeros, zeros, zeros});
  }
  if (IsMulticlass(*data_)) {
    Label& label = labels_[0];
    const auto actual = std::ranges::max_element(labels) - labels.begin();
    label.weights[block] += weight;
    label.losses[block] += weight * LogLossOf(predictions[actual]);
    if (std::ranges::max_element(predictions) - predictions.begin() == actual)
      label.hits[block] += weight;
    label.has_raw_scores |= std::ranges::any_of(predictions, IsRawScore);
    return;
  }
  for (size_t i = 0; i < labels_.size(); ++i) {
    if (labels[i] == kMissingLabel) continue;
    Label& label = labels_[i];
    const double predicted = predictions[i];
    label.weights[block] += weight;
    if (IsRegression(*data_, i)) {
      label.losses[block] += weight * (predicted - labels[i]) * (predicted - labels[i]);
      continue;
    }
    label.losses[block] += weight * LogLossOf(labels[i] > 0 ? predicted : 1 - predicted);
    label.has_raw_scores |= IsRawScore(predictions[i]);
    label.ranked.push_back({predictions[i], weight, static_cast<int16_t>(block), labels[i] > 0});
  }
}

std::vector<std::vector<JackknifedMetric>> JackknifedMetrics::Results() {
  std::vector<std::vector<JackknifedMetric>> results;
  for (Label& label : labels_) {
    if (IsRegression(*data_, results.size())) {
      const auto root = [](double square) { return std::sqrt(square); };
      results.push_back({{"rmse", true, Mean(label.losses, label.weights, root)}});
      continue;
    }
    const auto if_defined = [&](double loss) { return label.has_raw_scores ? NAN : loss; };
    results.push_back({{"logloss", true, Mean(label.losses, label.weights, if_defined)}});
    if (IsMulticlass(*data_)) {
      results.back().push_back(
          {"accuracy", false, Mean(label.hits, label.weights, std::identity())});
    } else {
      results.back().push_back({"auc", false, Auc(label.ranked)});
    }
  }
  return results;
}

// One pass gives every block's replicate: without a block, the ordered pairs lose those whose
// positive row is in it, and those that have only their negative row in it.
Replicates JackknifedMetrics::Auc(std::vector<Ranked>& ranked) const {
  std::ranges::sort(ranked, {}, &Ranked::prediction);
  std::vector<double> positives(blocks_);
  for (const Ranked& row : ranked) positives[row.block] += row.is_positive ? row.weight : 0;
  // The weight of the rows that have been passed. While a tie is scored, half of it has been.
  std::vector<double> negatives_below(blocks_);
  std::vector<double> positives_above = positives;
  double all_negatives_below = 0;
  double all_positives_above = Sum(positives);
  const auto pass_half = [&](std::span<const Ranked> tie) {
    for (const Ranked& row : tie) {
      const double half = row.weight / 2.0;
      if (row.is_positive) {
        positives_above[row.block] -= half;
        all_positives_above -= half;
      } else {
        negatives_below[row.block] += half;
        all_negatives_below += half;
      }
    }
  };
  double pairs = 0;
  std::vector<double> lost_pairs(blocks_);
  for (auto first = ranked.begin(); first != ranked.end();) {
    const auto is_higher = [&](const Ranked& row) { return row.prediction > first->prediction; };
    const std::span<const Ranked> tie(first, std::find_if(first, ranked.end(), is_higher));
    pass_half(tie);
    for (const Ranked& row : tie) {
      if (row.is_positive) pairs += row.weight * all_negatives_below;
      lost_pairs[row.block] +=
          row.weight * (row.is_positive ? all_negatives_below
                                        : all_positives_above - positives_above[row.block]);
    }
    pass_half(tie);
    first += std::ssize(tie);
  }
  const std::vector<double>& negatives = negatives_below;
  Replicates auc{Ratio(pairs, Sum(positives) * Sum(negatives))};
  for (int block = 0; block < blocks_; ++block) {
    auc.without_block.push_back(Ratio(pairs - lost_pairs[block],
                                      SumWithout(positives, block) * SumWithout(negatives, block)));
  }
  return auc;
}

}  // namespace oarlock
