// All that a sample of labelled rows shows of a model.
#pragma once

#include <string>
#include <vector>

#include "insight/calibration.h"
#include "insight/importance.h"
#include "metrics/comparison.h"

namespace oarlock {

struct SlicedResults {
  std::string column;
  std::vector<Comparison> slices;  // The largest first. They have no baseline.
};

struct Assessment {
  pb::DataConfig recipe;
  pb::EvaluationResult result;
  std::vector<std::vector<CalibrationBin>> calibrations;  // For each label of `result`.
  StatusOr<Importance> importance;                        // A Mistake says why there is none.
  std::vector<SlicedResults> slicings;
};

// The sample must have been drawn with `by` as its kept columns. If there are none, it slices by
// the most important columns that have few values. It may not be called from a task of the pool.
StatusOr<Assessment> Assess(const Scorer& scorer, const RowSample& sample, const EncodedRows& rows,
                            const std::vector<std::string>& by, const ImportanceOptions& options,
                            ThreadPool& pool);

}  // namespace oarlock
