// Permutation importance: how much worse a model gets when one column's values are dealt to other
// rows.
//
// The rows are dealt at random into blocks, and each row takes its value from another row of its
// block. That row is as random as any, and the blocks stay independent of each other. So the
// jackknife over the blocks sees all the noise: that of the shuffles, and that of which rows are
// there to take values and to give them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "insight/scorer.h"
#include "insight/source_columns.h"

namespace oarlock {

struct ImportanceOptions {
  int shuffles = 5;  // Of each column. At least 2.
  uint64_t seed = 1;
};

// By how much a metric gets worse. What is undefined is unset.
struct ShuffleCost {
  std::optional<double> mean;            // Over the shuffles.
  std::optional<double> standard_error;  // Of the mean, with the rows as a sample of many.
  std::optional<double> shuffle_stddev;  // Between single shuffles of these rows.
};

struct LabelImportance {
  struct Metric {
    std::string name;  // As in NamedFigures.
    bool is_loss = true;
    std::optional<double> unshuffled;
  };
  struct Column {
    size_t index = 0;                // In Importance::columns.
    std::vector<ShuffleCost> costs;  // For each metric.
  };

  std::string label;
  std::vector<Metric> metrics;  // The loss, and then any AUC or accuracy.
  size_t ranking_metric = 0;    // The first that is defined.
  std::vector<Column> columns;  // The costliest first.
};

struct Importance {
  ImportanceOptions options;
  int64_t rows = 0;
  std::vector<SourceColumn> columns;
  std::vector<LabelImportance> labels;  // Those that the model predicts.
};

// The result does not depend on the pool's size. Too few rows are a Mistake, and so are rows on
// which no metric is defined. It may not be called from a task of the pool.
StatusOr<Importance> MeasureImportance(const Scorer& scorer, const EncodedRows& rows,
                                       const ImportanceOptions& options, ThreadPool& pool);

// As `oarlock importance --json` has it.
nlohmann::ordered_json ToJson(const Importance& importance);

}  // namespace oarlock
