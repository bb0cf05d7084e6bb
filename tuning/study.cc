#include "tuning/study.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "job/choices.h"
#include "job/model_rules.h"
#include "proto/features.h"
#include "tuning/find_features.h"
#include "tuning/numbers.h"
#include "tuning/sortedness.h"

namespace oarlock {
namespace {

// Those that have no moments yet.
void FitLabels(const LoadedRows& rows, pb::DataConfig& data) {
  for (int output = data.label_mean_size(); output < PredictedCount(data); ++output) {
    double weight = 0;
    double mean = 0;
    double squares = 0;
    for (size_t row = 0; row < rows.size(); ++row) {
      const double label = rows.LabelsOf(row)[output];
      if (label == kMissingLabel || rows.WeightOf(row) == 0) continue;
      weight += rows.WeightOf(row);
      const double distance = label - mean;
      mean += distance * rows.WeightOf(row) / weight;
      squares += rows.WeightOf(row) * distance * (label - mean);
    }
    if (IsRegression(data, output)) {
      const double stddev = squares > 0 ? std::sqrt(squares / weight) : std::abs(mean);
      data.add_label_mean(std::clamp(mean, -1e38, 1e38));
      data.add_label_stddev(stddev > 0 ? std::clamp(stddev, 1e-30, 1e38) : 1);
      continue;
    }
    // Half a row for each class keeps one that the sample lacks within reach.
    const auto count = static_cast<double>(rows.size());
    const double classes = IsMulticlass(data) ? data.classes_size() : 2;
    data.add_label_mean((mean * count + 0.5) / (count + classes / 2));
    data.add_label_stddev(1);
  }
}

// Weights above 1 may be counts of rows, and are taken for such.
double WeightUnitOf(const LoadedRows& rows) {
  const double sum = std::accumulate(rows.batch.weights.begin(), rows.batch.weights.end(), 0.0);
  return sum > 0 ? std::clamp(sum / static_cast<double>(rows.size()), 1e-30, 1.0) : 1;
}

int LargestShard(const pb::StudyTask& task) {
  int rows = 0;
  for (const pb::FileIndex& file : task.files()) {
    for (const pb::Shard& shard : file.shards()) rows = std::max(rows, shard.rows());
  }
  return rows;
}

}  // namespace

StatusOr<pb::StudyResult> StudyRows(const StudyEnv& env, const pb::StudyTask& task) {
  constexpr int64_t kRowsToMeasure = 16'384;
  constexpr int64_t kRowsToSearch = 100'000;
  pb::StudyResult result;
  pb::Job& job = *result.mutable_job() = task.job();
  pb::DataConfig& data = *job.mutable_data();
  const bool searches = data.find_features() && task.epoch_rows() < kLargeJobRows &&
                        !job.train().has_init_from() && !IsByPartition(data);
  OARLOCK_ASSIGN(const LoadedRows rows, LoadRows(env, task, WithRawNumbers(data),
                                                 searches ? kRowsToSearch : kRowsToMeasure));
  if (!job.model().has_program()) {
    FitLabels(rows, data);
    if (data.has_weight() && !data.has_weight_unit())
      data.set_weight_unit(HasPlainMathematics(job.optimizer()) ? 1 : WeightUnitOf(rows));
  }
  FitPiecewise(rows, data);
  if (!job.train().has_slices()) {
    const Sortedness sorted = job.train().shuffle() ? MeasureSortedness(rows) : Sortedness();
    job.mutable_train()->set_slices(SlicesFor(sorted, task.epoch_rows(), LargestShard(task)));
    if (sorted.by_label && job.train().slices() < 4 && task.epoch_rows() >= kLargeJobRows) {
      result.add_warnings(
          "the files are sorted by label, and training cannot mix them well; shuffle their rows, "
          "or set train.slices: 16, which reads them 16 times an epoch");
    }
  }
  if (searches && std::ranges::none_of(data.sparse(), &pb::SparseColumn::found))
    FindFeatures(rows, data);
  ChooseModelAndRates(task.epoch_rows(), job);
  return result;
}

}  // namespace oarlock
