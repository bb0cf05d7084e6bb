#include "data/features/fit.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/random.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr size_t kSampleSize = 4096;

bool IsUnfitted(const pb::DenseColumn& column) {
  return column.transform() == pb::TRANSFORM_STANDARDIZE && column.mean().empty();
}
bool IsUnfitted(const pb::SparseColumn& column) {
  return column.has_buckets() && column.boundaries().empty();
}

}  // namespace

bool NeedsFitting(const pb::DataConfig& data) {
  const auto is_unfitted = [](const auto& column) { return IsUnfitted(column); };
  return NeedsTimeSplit(data) || std::ranges::any_of(data.dense(), is_unfitted) ||
         std::ranges::any_of(data.sparse(), is_unfitted);
}

void TakeFitted(const pb::DataConfig& saved, pb::DataConfig& data) {
  std::map<std::string_view, const pb::DenseColumn*> numbers;
  for (const pb::DenseColumn& fitted : saved.dense()) numbers[fitted.name()] = &fitted;
  for (pb::DenseColumn& column : *data.mutable_dense()) {
    const auto fitted = numbers.find(column.name());
    if (fitted == numbers.end()) continue;
    if (IsPiecewise(column) && column.boundaries().empty())
      *column.mutable_boundaries() = fitted->second->boundaries();
    if (!IsUnfitted(column)) continue;
    *column.mutable_mean() = fitted->second->mean();
    *column.mutable_stddev() = fitted->second->stddev();
  }
  for (pb::SparseColumn& column : *data.mutable_sparse()) {
    const int fitted = IsUnfitted(column) ? FindSparse(saved, column.name()) : -1;
    if (fitted >= 0) *column.mutable_boundaries() = saved.sparse(fitted).boundaries();
  }
}

void Fitter::Sample::Add(uint64_t rank, double number) {
  if (rank > bar) return;
  ranked.emplace_back(rank, number);
  if (ranked.size() == 2 * kSampleSize) Trim();
}

void Fitter::Sample::Trim() {
  if (ranked.size() <= kSampleSize) return;
  std::ranges::nth_element(ranked, ranked.begin() + kSampleSize);
  bar = ranked[kSampleSize].first;
  ranked.resize(kSampleSize);
}

Fitter::Fitter(const pb::DataConfig& data) {
  if (NeedsTimeSplit(data)) {
    samples_.emplace_back();
    return;
  }
  for (const pb::DenseColumn& column : data.dense()) {
    if (IsUnfitted(column)) moments_.resize(moments_.size() + SizeOf(column));
  }
  for (const pb::SparseColumn& column : data.sparse()) {
    if (IsUnfitted(column)) samples_.emplace_back();
  }
}

void Fitter::AddRow(int32_t file, int64_t row, std::span<const double> numbers) {
  const uint64_t rank = Random({static_cast<uint64_t>(row), static_cast<uint64_t>(file), 0}).Next();
  for (size_t i = 0; i < numbers.size(); ++i) {
    const double x = numbers[i];
    if (!std::isfinite(x)) continue;
    if (i >= moments_.size()) {
      samples_[i - moments_.size()].Add(rank, x + 0.0);
      continue;
    }
    auto& [count, mean, squares] = moments_[i];
    const double distance = x - mean;
    mean += distance / static_cast<double>(++count);
    squares += distance * (x - mean);
  }
}

Statistics Fitter::Measured() {
  Statistics statistics;
  for (const auto& [count, mean, squares] : moments_) {
    pb::NumberStatistics& number = *statistics.Add();
    number.set_count(count);
    number.set_mean(mean);
    number.set_squares(squares);
  }
  for (Sample& sample : samples_) {
    sample.Trim();
    pb::NumberStatistics& number = *statistics.Add();
    for (const auto& [rank, x] : sample.ranked) {
      number.add_sample_ranks(rank);
      number.add_sample(x);
    }
  }
  return statistics;
}

size_t Fitter::MostMeasuredBytes() const {
  constexpr size_t kMomentsBytes = 32;
  constexpr size_t kRankedNumberBytes = 20;
  return moments_.size() * kMomentsBytes + samples_.size() * kSampleSize * kRankedNumberBytes;
}

bool Fitter::AddFile(int32_t file, const Statistics& statistics) {
  if (std::cmp_not_equal(statistics.size(), moments_.size() + samples_.size())) return false;
  auto number = statistics.begin();
  for (; files_[file].size() < moments_.size(); ++number) {
    files_[file].push_back({number->count(), number->mean(), number->squares()});
  }
  for (Sample& sample : samples_) {
    if (number->sample_size() != number->sample_ranks_size()) return false;
    for (int i = 0; i < number->sample_size(); ++i)
      sample.Add(number->sample_ranks(i), number->sample(i));
    ++number;
  }
  return true;
}

Status Fitter::Fill(pb::DataConfig& data) {
  if (NeedsTimeSplit(data)) {
    const std::optional<double> start = samples_[0].StartOfTop(data.eval_fraction());
    if (!start) {
      return Mistake("data.eval_time: the column ", Quote(data.eval_time()), " does not hold two ",
                     "different times, so no rows are the latest. Leave the key out");
    }
    const std::vector<double> times = samples_[0].Sorted();
    const double share =
        static_cast<double>(times.end() - std::ranges::lower_bound(times, *start)) /
        static_cast<double>(times.size());
    if (share > std::max(0.5, 2 * data.eval_fraction())) {
      return Mistake("data.eval_time: so many rows have the same time in ", Quote(data.eval_time()),
                     " that ", std::lround(100 * share), "% would be held out. Leave the key out");
    }
    data.set_eval_from(*start);
    return OkStatus();
  }
  size_t next = 0;
  for (pb::DenseColumn& column : *data.mutable_dense()) {
    for (int left = IsUnfitted(column) ? SizeOf(column) : 0; left > 0; --left, ++next) {
      Moments all;
      for (const auto& [file, moments] : files_) all.Add(moments[next]);
      if (!std::isfinite(all.squares)) {
        return Mistake("the numbers of ", Quote(column.name()), " are too large to standardize");
      }
      column.add_mean(all.mean);
      column.add_stddev(all.squares > 0 ? std::sqrt(all.squares / static_cast<double>(all.count))
                                        : 1);
    }
  }
  auto sample = samples_.begin();
  for (pb::SparseColumn& column : *data.mutable_sparse()) {
    if (!IsUnfitted(column)) continue;
    const std::vector<double> boundaries = sample++->Quantiles(column.buckets());
    column.mutable_boundaries()->Assign(boundaries.begin(), boundaries.end());
  }
  return OkStatus();
}

void Fitter::Moments::Add(const Moments& other) {
  if (other.count == 0) return;
  const double distance = other.mean - mean;
  const double share = static_cast<double>(other.count) / static_cast<double>(count + other.count);
  squares += other.squares + distance * share * static_cast<double>(count) * distance;
  mean += distance * share;
  count += other.count;
}

std::vector<double> Fitter::Sample::Sorted() {
  Trim();
  std::vector<double> sorted;
  sorted.reserve(ranked.size());
  for (const auto& [rank, x] : ranked) sorted.push_back(x);
  std::ranges::sort(sorted);
  return sorted;
}

// Equal numbers cannot be parted, so it takes the nearer end of their run.
std::optional<double> Fitter::Sample::StartOfTop(double share) {
  const std::vector<double> sorted = Sorted();
  if (sorted.empty() || sorted.front() == sorted.back()) return std::nullopt;
  const int64_t top =
      std::max<int64_t>(std::llround(share * static_cast<double>(sorted.size())), 1);
  const auto wanted = sorted.end() - top;
  const auto [begin, end] = std::ranges::equal_range(sorted, *wanted);
  const bool takes_end =
      begin == sorted.begin() || (end != sorted.end() && end - wanted < wanted - begin);
  return takes_end ? *end : *begin;
}

std::vector<double> Fitter::Sample::Quantiles(int buckets) {
  const std::vector<double> sorted = Sorted();
  if (sorted.empty()) return {0};
  // A boundary at the least value would part nothing: in a column of mostly zeros, the next one
  // serves.
  const auto second = std::ranges::upper_bound(sorted, sorted[0]);
  const double lowest = second != sorted.end() ? *second : sorted[0];
  std::vector<double> boundaries;
  for (int i = 1; i < buckets; ++i) {
    const double x = std::max(sorted[sorted.size() * i / buckets], lowest);
    if (boundaries.empty() || x > boundaries.back()) boundaries.push_back(x);
  }
  return boundaries;
}

}  // namespace oarlock
