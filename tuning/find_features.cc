#include "tuning/find_features.h"

#include <algorithm>
#include <cmath>

#include <absl/container/flat_hash_map.h>

#include "data/features/piecewise.h"
#include "job/found_features.h"
#include "proto/features.h"
#include "tuning/cross_search.h"
#include "tuning/numbers.h"

namespace oarlock {
namespace {

// Of many classes, the most common one stands against the rest. `labelled` gets the rows.
SearchTarget TargetOf(const LoadedRows& rows, const pb::DataConfig& data,
                      std::vector<size_t>& labelled) {
  const auto& means = data.label_mean();
  const int output =
      IsMulticlass(data) ? static_cast<int>(std::ranges::max_element(means) - means.begin()) : 0;
  SearchTarget target{.is_binary = !IsRegression(data, output)};
  double weight = 0;
  for (size_t row = 0; row < rows.size(); ++row) {
    const double label = rows.LabelsOf(row)[output];
    if (label == kMissingLabel || rows.WeightOf(row) == 0) continue;
    labelled.push_back(row);
    weight += rows.WeightOf(row);
    target.labels.push_back(static_cast<float>(
        target.is_binary ? label : (label - means[output]) / data.label_stddev(output)));
  }
  // Uneven weights say no more than fewer rows of equal weight, and must not pass for evidence.
  double squares = 0;
  for (const size_t row : labelled) squares += rows.WeightOf(row) * rows.WeightOf(row);
  for (const size_t row : labelled)
    target.weights.push_back(static_cast<float>(rows.WeightOf(row) * weight / squares));
  return target;
}

// Numbers the values in the order in which they come.
Codes CodesOf(const std::vector<size_t>& rows, auto value_of) {
  absl::flat_hash_map<uint64_t, uint32_t> known;
  Codes codes;
  for (const size_t row : rows)
    codes.of_row.push_back(known.try_emplace(value_of(row), known.size()).first->second);
  codes.count = static_cast<uint32_t>(known.size());
  return codes;
}

// Only the same cross may have the name already.
pb::SparseColumn WithFreeName(pb::SparseColumn found, const pb::DataConfig& data) {
  const auto is_taken = [&] {
    const int position = FindSparse(data, found.name());
    return position >= 0 && (found.cross().empty() ||
                             !std::ranges::equal(found.cross(), data.sparse(position).cross()));
  };
  while (is_taken()) found.mutable_name()->push_back('_');
  return found;
}

}  // namespace

void FindFeatures(const LoadedRows& rows, pb::DataConfig& data) {
  constexpr int kValues = 256;
  // A ramp follows a slope about as well as two flat steps do.
  constexpr int kRanges = 32;
  std::vector<size_t> labelled;
  const SearchTarget target = TargetOf(rows, data, labelled);
  std::vector<SearchColumn> columns;
  std::vector<pb::SparseColumn> features;  // For each column.
  for (const pb::DenseColumn& feature : data.dense()) {
    if (!IsPiecewise(feature)) continue;
    const size_t column = columns.size();
    const auto buckets = [&](const std::vector<double>& boundaries) {
      return CodesOf(labelled, [&](size_t row) -> uint64_t {
        const double x = rows.NumberOf(row, column);
        return std::isnan(x) ? UINT64_MAX
                             : std::ranges::upper_bound(boundaries, x) - boundaries.begin();
      });
    };
    const std::vector<double> sorted = SortedNumbers(rows, column);
    const std::vector<double> fine = FitBoundaries(sorted, kValues);
    columns.push_back({buckets(fine), buckets(FitBoundaries(sorted, kRanges))});
    features.push_back(WithFreeName(ValuesOfNumber(feature, fine), data));
  }
  for (int i = 0; i < data.sparse_size(); ++i) {
    const pb::SparseColumn& feature = data.sparse(i);
    const SparseValues& values = rows.batch.sparse[i];
    if (IsList(feature) || !values.offsets.empty() || !feature.cross().empty()) continue;
    columns.push_back({CodesOf(labelled, [&](size_t row) { return values.keys[row]; })});
    features.push_back(feature);
  }
  for (const Combination& members : FindCombinations(columns, target)) {
    std::vector<std::string> names;
    for (const int member : members) {
      names.push_back(features[member].name());
      AddFoundFeature(features[member], data);
    }
    if (names.size() > 1) AddFoundFeature(WithFreeName(CrossOf(std::move(names)), data), data);
  }
}

}  // namespace oarlock
