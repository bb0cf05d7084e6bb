// A model's metrics beside a baseline's, on the same rows: overall, and slice by slice.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "proto/data.pb.h"

namespace oarlock {

struct Comparison {
  std::optional<std::string> slice;  // Its value. None for all rows.
  pb::EvaluationResult model;
  pb::EvaluationResult baseline;  // With no labels if there is none.

  int64_t rows() const { return model.labels(0).rows(); }
};

// Null if the result has no such label.
const pb::Figures* FiguresOf(const pb::EvaluationResult& result, const std::string& label);
// `metric` is one of NamedFigures. None if it is undefined, or `figures` is null.
std::optional<double> MetricOf(const pb::Figures* figures, const std::string& metric);

// How much worse than the baseline's a metric may be.
struct Threshold {
  // auc, accuracy, logloss, rmse or calibration. The last is judged by how far it is from 1, as a
  // ratio: 0.8 and 1.25 are both 0.25 off.
  std::string metric;
  double most = 0;

  bool is_drop() const { return metric == "auc" || metric == "accuracy"; }
};

struct Breach {
  std::optional<std::string> slice;
  int64_t rows = 0;
  std::string label;
  Threshold threshold;
  double model = 0;
  double baseline = 0;
};

struct Verdict {
  std::vector<Breach> breaches;
  int64_t small_slices = 0;      // They were not judged.
  int64_t undefined_slices = 0;  // They lack a metric that all rows together have.
};

// Judges each label that both models predict. The first comparison is that of all rows. A threshold
// that nothing there can be held to is a Mistake, as it could never fail. Where there is none for
// log loss or calibration, those of all rows are held to a default that allows for chance.
StatusOr<Verdict> Judge(const std::vector<Comparison>& comparisons,
                        const std::vector<Threshold>& thresholds, int64_t least_slice_rows);

}  // namespace oarlock
