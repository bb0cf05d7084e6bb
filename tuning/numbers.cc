#include "tuning/numbers.h"

#include <algorithm>
#include <cmath>

#include "data/features/piecewise.h"
#include "proto/features.h"

namespace oarlock {

pb::DataConfig WithRawNumbers(pb::DataConfig data) {
  for (pb::DenseColumn& feature : *data.mutable_dense()) {
    if (IsPiecewise(feature)) feature.set_transform(pb::TRANSFORM_STANDARDIZE);
  }
  return data;
}

std::vector<double> SortedNumbers(const LoadedRows& rows, size_t column) {
  std::vector<double> numbers;
  for (size_t row = 0; row < rows.size(); ++row) {
    if (const double x = rows.NumberOf(row, column); std::isfinite(x)) numbers.push_back(x);
  }
  std::ranges::sort(numbers);
  return numbers;
}

void FitPiecewise(const LoadedRows& rows, pb::DataConfig& data) {
  // Very many numbers share about this many inputs.
  constexpr int kInputs = 1024;
  const int usual = std::clamp(kInputs / std::max(data.dense_size(), 1), 4, 16);
  size_t column = 0;
  for (pb::DenseColumn& feature : *data.mutable_dense()) {
    if (!IsPiecewise(feature)) continue;
    if (feature.boundaries().empty()) {
      const int stretches = feature.has_buckets() ? feature.buckets() : usual;
      std::vector<double> boundaries = FitBoundaries(SortedNumbers(rows, column), stretches);
      if (boundaries.size() == 1) boundaries = BoundariesAround(boundaries[0], stretches);
      feature.mutable_boundaries()->Assign(boundaries.begin(), boundaries.end());
    }
    ++column;
  }
}

}  // namespace oarlock
