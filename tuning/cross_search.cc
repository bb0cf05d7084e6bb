#include "tuning/cross_search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

namespace oarlock {
namespace {

constexpr size_t kMostMembers = 4;
constexpr size_t kMostFound = 8;
constexpr size_t kMostColumns = 32;         // That are combined with others.
constexpr size_t kMostCrossedNumbers = 40;  // The distinct values of such a column of numbers.
constexpr size_t kTriesOfEachSize = 500;
constexpr size_t kShortlist = 48;
// What a combination must save: far more than chance gives, and a share of the loss that shows.
constexpr double kLeastNats = 20;
constexpr double kLeastShareOfLoss = 0.002;

// What a table of one effect for each value is worth.
struct Evidence {
  double nats = 0;       // The log of how much likelier the labels become.
  double precision = 1;  // Of the normal prior on the effects that gives this.
};

// A sum of such tables, fitted by Newton steps on one table at a time.
class AdditiveModel {
 public:
  explicit AdditiveModel(const SearchTarget& target) : target_(target) {
    const double rows = std::accumulate(target.weights.begin(), target.weights.end(), 0.0);
    const double mean =
        std::inner_product(target.labels.begin(), target.labels.end(), target.weights.begin(), 0.0);
    const double start = target.is_binary ? std::log((mean + 1) / (rows - mean + 1)) : mean / rows;
    outputs_.assign(target.labels.size(), static_cast<float>(start));
    Differentiate();
  }

  // Bayes's rule weighs the fit against the number of values, so no rows need be held out.
  Evidence Weigh(const Codes& codes) {
    Sum(codes);
    Evidence best;
    for (const double precision : {1, 6, 36}) {
      double twice = 0;
      double spread = 1;
      for (const auto& [slope, curvature] : sums_) {
        if (curvature == 0) continue;
        twice += slope * slope / (curvature + precision);
        // A logarithm for each value would take most of the search's time.
        spread *= 1 + curvature / precision;
        if (spread > 1e200) twice -= std::log(std::exchange(spread, 1));
      }
      const double nats = (twice - std::log(spread)) / 2;
      if (nats > best.nats) best = {nats, precision};
    }
    return best;
  }

  // `effects` are the table's values so far.
  void Fit(const Codes& codes, double precision, std::vector<float>& effects) {
    constexpr double kLongestStep = 1.5;
    Sum(codes);
    effects.resize(codes.count);
    std::vector<float> steps(codes.count);
    for (size_t value = 0; value < steps.size(); ++value) {
      const auto [slope, curvature] = sums_[value];
      const double step = -(slope + precision * effects[value]) / (curvature + precision);
      steps[value] = static_cast<float>(std::clamp(step, -kLongestStep, kLongestStep));
      effects[value] += steps[value];
    }
    for (size_t row = 0; row < outputs_.size(); ++row) outputs_[row] += steps[codes.of_row[row]];
    Differentiate();
  }

  double LossNats() const {
    if (!target_.is_binary) return static_cast<double>(outputs_.size()) / 2;
    double nats = 0;
    for (size_t row = 0; row < outputs_.size(); ++row) {
      const double wrong = target_.labels[row] > 0 ? -outputs_[row] : outputs_[row];
      nats += target_.weights[row] * std::log1p(std::exp(wrong));
    }
    return nats;
  }

 private:
  struct Derivatives {
    float slope = 0;
    float curvature = 0;
  };

  void Differentiate() {
    // Labels that are fitted exactly leave only rounding errors, which are no evidence.
    constexpr double kLeastVariance = 1e-3;
    rows_.resize(outputs_.size());
    double squares = 0;
    for (size_t row = 0; row < rows_.size(); ++row) {
      const float mean = target_.is_binary ? 1 / (1 + std::exp(-outputs_[row])) : outputs_[row];
      const float error = mean - target_.labels[row];
      const float weight = target_.weights[row];
      rows_[row] = {weight * error, weight * (target_.is_binary ? mean * (1 - mean) : 1)};
      squares += weight * error * error;
    }
    if (target_.is_binary) return;
    const auto variance =
        static_cast<float>(std::max(squares / static_cast<double>(rows_.size()), kLeastVariance));
    for (auto& [slope, curvature] : rows_) {
      slope /= variance;
      curvature /= variance;
    }
  }

  void Sum(const Codes& codes) {
    sums_.assign(codes.count, {});
    for (size_t row = 0; row < rows_.size(); ++row) {
      Derivatives& sum = sums_[codes.of_row[row]];
      sum.slope += rows_[row].slope;
      sum.curvature += rows_[row].curvature;
    }
  }

  const SearchTarget& target_;
  std::vector<float> outputs_;
  std::vector<Derivatives> rows_;
  std::vector<Derivatives> sums_;  // By value.
};

struct Candidate {
  Combination members;
  Evidence evidence;
};

void SortBestFirst(std::vector<Candidate>& candidates) {
  std::vector<size_t> order(candidates.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](size_t i) { return std::pair(-candidates[i].evidence.nats, i); });
  std::vector<Candidate> sorted(order.size());
  for (size_t i = 0; i < order.size(); ++i) sorted[i] = std::move(candidates[order[i]]);
  candidates = std::move(sorted);
}

class Search {
 public:
  Search(const std::vector<SearchColumn>& columns, const SearchTarget& target)
      : columns_(columns), rows_(target.labels.size()), model_(target) {}

  std::vector<Combination> Run() {
    std::vector<int> usable = ColumnsByWorth();
    FitColumnsAlone();
    for (int column = 0; column < std::ssize(columns_); ++column)
      unfitted_nats_.push_back(model_.Weigh(SeenAlready(column)).nats);
    least_nats_ = std::max(kLeastNats, kLeastShareOfLoss * model_.LossNats());
    std::vector<Candidate> numbers;
    for (const int column : usable) {
      if (columns_[column].ranges.count > 0) numbers.push_back(Weighed({column}));
    }
    Pick(std::move(numbers));
    // A network learns how a fine measurement acts with others better than a table does.
    std::erase_if(usable, [&](int column) {
      return columns_[column].ranges.count > 0 &&
             columns_[column].values.count > kMostCrossedNumbers;
    });
    usable.resize(std::min(usable.size(), kMostColumns));
    // A strong combination hides the weaker ones, so the search runs again without it.
    if (Pick(Crosses(usable))) Pick(Crosses(usable));
    return found_;
  }

 private:
  const Codes& SeenAlready(int column) const {
    return columns_[column].ranges.count > 0 ? columns_[column].ranges : columns_[column].values;
  }

  std::vector<int> ColumnsByWorth() {
    std::vector<Candidate> alone;
    for (int column = 0; column < std::ssize(columns_); ++column) {
      if (columns_[column].values.count > 1)
        alone.push_back({{column}, model_.Weigh(SeenAlready(column))});
    }
    SortBestFirst(alone);
    std::vector<int> order(alone.size());
    std::ranges::transform(alone, order.begin(), [](const auto& each) { return each.members[0]; });
    return order;
  }

  void FitColumnsAlone() {
    constexpr int kSweeps = 4;
    constexpr double kPrecision = 3;
    std::vector<std::vector<float>> effects(columns_.size());
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
      for (int column = 0; column < std::ssize(columns_); ++column)
        model_.Fit(SeenAlready(column), kPrecision, effects[column]);
    }
  }

  // Each size grows from the best of the size before, as far as the tries go.
  std::vector<Candidate> Crosses(const std::vector<int>& usable) {
    std::vector<Candidate> all;
    std::vector<Candidate> smaller;
    smaller.reserve(usable.size());
    for (const int column : usable) smaller.push_back({{column}});
    for (size_t size = 2; size <= kMostMembers; ++size) {
      std::set<Combination> tried;
      std::vector<Candidate> grown;
      for (size_t i = 0; i < smaller.size() && grown.size() < kTriesOfEachSize; ++i) {
        for (const int column : usable) {
          Combination members = smaller[i].members;
          if (std::ranges::binary_search(members, column)) continue;
          members.insert(std::ranges::upper_bound(members, column), column);
          if (HasRowsEnough(members) && tried.insert(members).second)
            grown.push_back(Weighed(std::move(members)));
        }
      }
      SortBestFirst(grown);
      all.insert(all.end(), grown.begin(), grown.end());
      smaller = std::move(grown);
    }
    return all;
  }

  bool HasRowsEnough(const Combination& members) const {
    double values = 1;
    for (const int column : members) values *= columns_[column].values.count;
    return 2 * values <= static_cast<double>(rows_);
  }

  // Takes the best, fits it, and weighs the others again. False if it takes none.
  bool Pick(std::vector<Candidate> candidates) {
    const size_t before = found_.size();
    std::erase_if(candidates,
                  [&](const auto& each) { return std::ranges::count(found_, each.members) > 0; });
    SortBestFirst(candidates);
    candidates.resize(std::min(candidates.size(), kShortlist));
    while (found_.size() < kMostFound && !candidates.empty() &&
           candidates[0].evidence.nats >= least_nats_) {
      const Codes& codes = Combine(found_.emplace_back(candidates[0].members));
      std::vector<float> effects;
      for (int step = 0; step < 2; ++step)
        model_.Fit(codes, candidates[0].evidence.precision, effects);
      candidates.erase(candidates.begin());
      for (Candidate& each : candidates) each = Weighed(each.members);
      SortBestFirst(candidates);
    }
    return found_.size() > before && found_.size() < kMostFound;
  }

  Candidate Weighed(Combination members) {
    Evidence evidence = model_.Weigh(Combine(members));
    for (const int column : members) evidence.nats -= unfitted_nats_[column];
    return {std::move(members), evidence};
  }

  // The result lasts until the next call.
  const Codes& Combine(const Combination& members) {
    combined_ = columns_[members[0]].values;
    for (size_t i = 1; i < members.size(); ++i) {
      const uint32_t count = columns_[members[i]].values.count;
      std::ranges::transform(combined_.of_row, columns_[members[i]].values.of_row,
                             combined_.of_row.begin(),
                             [count](uint32_t high, uint32_t low) { return high * count + low; });
      combined_.count *= count;
    }
    return combined_;
  }

  const std::vector<SearchColumn>& columns_;
  size_t rows_;
  AdditiveModel model_;
  // By column: what a longer fit of the columns alone would gain, which is no combination's merit.
  std::vector<double> unfitted_nats_;
  double least_nats_ = 0;
  Codes combined_;
  std::vector<Combination> found_;
};

}  // namespace

std::vector<Combination> FindCombinations(const std::vector<SearchColumn>& columns,
                                          const SearchTarget& target) {
  if (target.labels.empty()) return {};
  return Search(columns, target).Run();
}

}  // namespace oarlock
