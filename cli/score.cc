#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "base/any_storage.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "data/bad_rows.h"
#include "data/files.h"
#include "inference/file_scorer.h"
#include "metrics/evaluation.h"

namespace oarlock {
namespace {

StatusOr<std::unique_ptr<Predictor>> OpenScorer(const ScoreOptions& options) {
  const PredictorOptions settings{
      .device = options.device,
      .passes = {{options.skipped_passes.begin(), options.skipped_passes.end()}}};
  OARLOCK_ASSIGN(auto predictor, Predictor::Open({.path = options.dir}, settings));
  if (predictor->origin() != nullptr) return predictor;
  return Mistake(options.dir,
                 " holds no feature recipe, so it cannot score files; run it through a predictor");
}

// Checks every file before it scores the first. Returns the number of bad rows; where labels are
// required, the job's limit on them holds.
StatusOr<int64_t> ScoreFiles(const Predictor& predictor, const ScoreOptions& options, Labels labels,
                             ScoreSink sink) {
  constexpr int64_t kMostTold = 10;

  AnyStorage storage;
  ThreadPool pool(options.threads > 0 ? options.threads : UsableCores());
  std::vector<std::string> paths;
  for (const std::string& entry : options.files) {
    OARLOCK_ASSIGN(const std::vector<std::string> found, ExpandFiles(entry));
    paths.insert(paths.end(), found.begin(), found.end());
  }
  const pb::DataConfig data = ScoringData(predictor);
  OARLOCK_ASSIGN(const BadRowLimit limit, BadRowLimit::Parse(data.max_bad_rows()));
  std::vector<Layout> layouts;
  for (const std::string& path : paths) {
    OARLOCK_ASSIGN(layouts.emplace_back(), FindLayout(storage, path, data, labels));
  }
  int64_t all_bad = 0;
  for (size_t i = 0; i < paths.size(); ++i) {
    int64_t good = 0;
    int64_t bad = 0;
    std::string example;
    OARLOCK_TRY(ScoreFile(predictor, storage, paths[i], layouts[i], pool,
                          [&](const Batch& batch, std::span<const float> predictions) {
                            good += std::ssize(batch.origins);
                            for (const BadRow& row : batch.bad_rows) {
                              example = Cat(row.origin.line, ": ", row.reason);
                              if (all_bad + ++bad <= kMostTold) Tell(paths[i], ":", example);
                            }
                            return sink(batch, predictions);
                          }));
    OARLOCK_TRY(labels == Labels::kRequired ? limit.Check(paths[i], good + bad, bad, example)
                                            : OkStatus());
    all_bad += bad;
  }
  if (all_bad > 0) Tell("rejected ", Count(all_bad, "bad row"));
  return all_bad;
}

Status PrintPredictions(size_t outputs, const Batch& batch, std::span<const float> predictions) {
  std::string lines;
  const auto end_of = [&](size_t output) { return output + 1 < outputs ? '\t' : '\n'; };
  auto bad = batch.bad_rows.begin();
  for (size_t row = 0; row <= batch.rows(); ++row) {
    for (; bad != batch.bad_rows.end() && bad->good_rows_before == row; ++bad) {
      for (size_t i = 0; i < outputs; ++i) (lines += "nan") += end_of(i);
    }
    for (size_t i = 0; i < outputs && row < batch.rows(); ++i) {
      absl::StrAppendFormat(&lines, "%#.9g%c", predictions[row * outputs + i], end_of(i));
    }
  }
  return Print(lines);
}

}  // namespace

StatusOr<int> PredictCommand(const ScoreOptions& options) {
  OARLOCK_ASSIGN(const auto predictor, OpenScorer(options));
  const auto print = [&](const Batch& batch, std::span<const float> predictions) {
    return PrintPredictions(predictor->labels().size(), batch, predictions);
  };
  OARLOCK_TRY(ScoreFiles(*predictor, options, Labels::kIgnored, print).status());
  return 0;
}

StatusOr<int> EvalCommand(const ScoreOptions& options) {
  using Json = nlohmann::ordered_json;
  OARLOCK_ASSIGN(const auto predictor, OpenScorer(options));
  Evaluation evaluation(predictor->origin()->recipe());
  const auto add = [&](const Batch& batch, std::span<const float> predictions) {
    evaluation.Add(predictions, batch.labels, batch.groups);
    return OkStatus();
  };
  OARLOCK_ASSIGN(const int64_t rejected, ScoreFiles(*predictor, options, Labels::kRequired, add));
  const pb::EvaluationResult result = evaluation.Result(rejected);
  for (const std::string& warning : Warnings(result)) Tell(warning);
  const Json json = ToJson(result);
  const auto dump = [](const Json& value, int indent) {
    return value.dump(indent, ' ', false, Json::error_handler_t::replace);
  };
  std::string text;
  for (const auto& [name, value] : json.items())
    text += absl::StrFormat("%-14s%s\n", name, dump(value, -1));
  OARLOCK_TRY(Print(options.json ? dump(json, 2) + "\n" : text));
  return 0;
}

}  // namespace oarlock
