#include <cmath>

#include "base/any_storage.h"
#include "cli/eval_report.h"
#include "cli/eval_slices.h"
#include "cli/output.h"
#include "cli/scored_files.h"
#include "runtime/job_result.h"

namespace oarlock {
namespace {

constexpr int kGateFailed = 3;
constexpr const char* kBaseline = "the baseline";

StatusOr<std::vector<Threshold>> ThresholdsOf(const ScoreOptions& options) {
  std::vector<Threshold> thresholds;
  for (const auto& [metric, most] : options.thresholds) {
    if (!std::isfinite(most)) return Mistake("the threshold of ", metric, " must be finite");
    thresholds.push_back({metric, most});
  }
  if (thresholds.empty() && options.least_slice_rows > 0)
    return Mistake("--min-rows needs a threshold, such as --max-auc-drop");
  return thresholds;
}

// `baseline` may be null.
Status Evaluate(const ScoreOptions& options, const Predictor& model, const Predictor* baseline,
                SlicedEvaluation& evaluation) {
  OARLOCK_ASSIGN(const Names paths, ExpandAll(options.files));
  ThreadPool pool(options.threads > 0 ? options.threads : UsableCores());
  const Names kept = options.by.empty() ? Names() : Names{options.by};
  OARLOCK_ASSIGN(const auto own,
                 ScoredFiles::Open(&model, &pool, paths, options, {Labels::kEvaluated, kept}));
  std::unique_ptr<ScoredFiles> other;
  if (baseline != nullptr) {
    auto opened = ScoredFiles::Open(baseline, &pool, paths, options,
                                    {.labels = Labels::kEvaluated, .prefix = Cat(kBaseline, ": ")});
    OARLOCK_TRY(Annotate(opened.status(), kBaseline));
    other = *std::move(opened);
  }
  while (true) {
    OARLOCK_ASSIGN(const ScoredBatch* const scored, own->Next());
    const StatusOr<ScoredBatch*> beside = other != nullptr ? other->Next() : nullptr;
    OARLOCK_TRY(Annotate(beside.status(), kBaseline));
    if (scored == nullptr && *beside == nullptr) return OkStatus();
    if (scored == nullptr) return Mistake("only the baseline finds more rows in ", other->path());
    OARLOCK_TRY(evaluation.Add(own->path(), *scored, *beside));
  }
}

}  // namespace

StatusOr<int> EvalCommand(const ScoreOptions& options) {
  OARLOCK_ASSIGN(const std::vector<Threshold> thresholds, ThresholdsOf(options));
  OARLOCK_ASSIGN(const auto model, OpenScorer(options.dir, options));
  std::unique_ptr<Predictor> baseline;
  if (!options.baseline.empty()) {
    auto opened = OpenScorer(options.baseline, options);
    OARLOCK_TRY(Annotate(opened.status(), kBaseline));
    baseline = *std::move(opened);
  }
  OARLOCK_ASSIGN(SlicedEvaluation evaluation,
                 SlicedEvaluation::Create(*model, baseline.get(), options.by));
  OARLOCK_TRY(Evaluate(options, *model, baseline.get(), evaluation));

  EvalReport report{options.by, evaluation.Results()};
  for (const std::string& warning : Warnings(report.comparisons[0].model)) Tell(warning);
  if (!thresholds.empty()) {
    OARLOCK_ASSIGN(report.verdict, Judge(report.comparisons, thresholds, options.least_slice_rows));
  }
  OARLOCK_TRY(Print(options.json ? report.Json() : report.Text()));
  if (!report.verdict) return 0;
  const std::vector<std::string> lines = report.VerdictLines();
  for (const std::string& line : lines) Tell(line);
  const bool has_failed = !report.verdict->breaches.empty();
  // Whoever may only read the job's folder still gets the verdict.
  AnyStorage storage;
  const Status recorded = RecordGate(storage, options.dir, model->origin()->model_digest(),
                                     has_failed ? lines.back() : "");
  if (!recorded.ok()) Tell("the verdict is not recorded: ", Message(recorded));
  return has_failed ? kGateFailed : 0;
}

}  // namespace oarlock
