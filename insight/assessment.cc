#include "insight/assessment.h"

#include <algorithm>

#include "insight/slices.h"
#include "metrics/evaluation.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr size_t kChosenSlicings = 4;

std::vector<std::string> ColumnsByWorth(const Assessment& assessment) {
  std::vector<std::string> names;
  if (!assessment.importance.ok()) {
    for (const SourceColumn& each : SourceColumnsOf(assessment.recipe)) names.push_back(each.name);
    return names;
  }
  for (const LabelImportance::Column& column : assessment.importance->labels[0].columns)
    names.push_back(assessment.importance->columns[column.index].name);
  return names;
}

SlicedResults ResultsOf(const Slicing& slicing, const std::vector<Evaluation>& evaluations) {
  SlicedResults results{slicing.column};
  for (size_t i = 0; i < evaluations.size(); ++i)
    results.slices.push_back({slicing.values[i], evaluations[i].Result(0)});
  std::ranges::sort(results.slices, [](const Comparison& a, const Comparison& b) {
    return a.rows() != b.rows() ? a.rows() > b.rows() : a.slice < b.slice;
  });
  return results;
}

Status Evaluate(const Scorer& scorer, const EncodedRows& rows, const std::vector<Slicing>& slicings,
                Assessment& assessment) {
  Evaluation all(rows.recipe());
  std::vector<std::vector<Evaluation>> sliced;
  sliced.reserve(slicings.size());
  for (const Slicing& slicing : slicings) sliced.emplace_back(slicing.values.size(), all);
  std::vector<Calibration> calibrations;
  OARLOCK_TRY(ScoreRows(scorer, rows, {}, [&](size_t row, std::span<const float> predictions) {
    const float weight = rows.WeightOf(row);
    const std::span labels = rows.LabelsOf(row);
    all.Add(predictions, labels, rows.GroupOf(row), {&weight, 1});
    for (size_t i = 0; i < slicings.size(); ++i)
      sliced[i][slicings[i].slice_of_row[row]].Add(predictions, labels, {}, {&weight, 1});
    while (calibrations.size() < (IsMulticlass(rows.recipe()) ? 1 : predictions.size()))
      calibrations.emplace_back(rows.recipe(), calibrations.size());
    for (Calibration& calibration : calibrations) calibration.AddRow(predictions, labels, weight);
  }));
  assessment.result = all.Result(std::ssize(rows.bad_rows()));
  for (size_t i = 0; i < calibrations.size(); ++i) {
    // A bin of fewer rows would show little but noise.
    constexpr int64_t kLeastBinRows = 50;
    const int64_t labelled = assessment.result.labels(static_cast<int>(i)).rows();
    assessment.calibrations.push_back(
        calibrations[i].Bins(std::clamp<int64_t>(labelled / kLeastBinRows, 2, 10)));
  }
  for (size_t i = 0; i < slicings.size(); ++i)
    assessment.slicings.push_back(ResultsOf(slicings[i], sliced[i]));
  return OkStatus();
}

}  // namespace

StatusOr<Assessment> Assess(const Scorer& scorer, const RowSample& sample, const EncodedRows& rows,
                            const std::vector<std::string>& by, const ImportanceOptions& options,
                            ThreadPool& pool) {
  OARLOCK_ASSIGN(std::vector<Slicing> slicings, SliceByKept(sample, rows, by));
  Assessment assessment{.recipe = rows.recipe(),
                        .importance = MeasureImportance(scorer, rows, options, pool)};
  const Status& measured = assessment.importance.status();
  OARLOCK_TRY(absl::IsInvalidArgument(measured) ? OkStatus() : measured);
  if (by.empty())
    slicings = ChooseSlicings(sample, rows, ColumnsByWorth(assessment), kChosenSlicings);
  OARLOCK_TRY(Evaluate(scorer, rows, slicings, assessment));
  return assessment;
}

}  // namespace oarlock
