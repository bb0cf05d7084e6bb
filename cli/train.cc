#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "kernels/registry.h"
#include "launch/job_folder.h"
#include "launch/local_job.h"
#include "launch/process.h"
#include "models/zoo.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;

void TellTime(const Json& time) {
  std::string text;
  for (const auto& [phase, seconds] : time.items()) {
    if (!seconds.is_number()) continue;
    text += absl::StrFormat("%s%s %.2f s", text.empty() ? "" : ", ", phase, seconds.get<double>());
  }
  Tell("time: ", text);
  Tell(time["hint"].get<std::string>());
}

std::string Figures(const Json& eval) {
  const auto figure = [&](const char* name) {
    return eval[name].is_null() ? "undefined" : absl::StrFormat("%.4f", eval[name].get<double>());
  };
  if (eval["logloss"].is_null() && !eval["rmse"].is_null()) return "RMSE " + figure("rmse");
  return Cat("AUC ", figure("auc"), ", log loss ", figure("logloss"),
             eval["group_auc"].is_null() ? "" : ", group AUC " + figure("group_auc"));
}

Status PrintEvaluation(const Json& summary) {
  const Json& eval = summary["eval"];
  const Json& best = summary["best_step"];
  std::string text =
      Cat("eval: ", Count(eval["rows"].get<int64_t>(), "row"), ", ", Figures(eval),
          best.is_null() ? "" : ", of the best model, from step " + WithCommas(best.get<int64_t>()),
          "\n");
  const Json labels = eval.value("labels", Json::object());
  for (const auto& [label, figures] : labels.items())
    text += Cat("  ", Escape(label), ": ", Figures(figures), "\n");
  return Print(text);
}

Status PrintSummary(Storage& storage, const std::string& job_dir) {
  const StatusOr<std::string> text = storage.ReadAll(SummaryPath(job_dir));
  if (!text.ok()) return OkStatus();  // A second signal ended the job before it could write one.
  const auto summary = Json::parse(*text);
  for (const auto& warning : summary["warnings"]) Tell("warning: ", warning.get<std::string>());
  const auto count = [](const Json& value) { return value.get<int64_t>(); };
  OARLOCK_TRY(Print(summary["state"].get<std::string>(), ": ",
                    Count(count(summary["steps"]), "step"), ", ",
                    Count(count(summary["rows_trained"]), "row"), " trained, ",
                    Count(count(summary["table_rows"]), "table row"), ", ",
                    WithCommas(count(summary["samples_per_second"])), " rows/s\n"));
  const Json& eval = summary["eval"];
  const int64_t rejected =
      count(summary["rows_rejected"]) + (eval.is_null() ? 0 : count(eval["rows_rejected"]));
  if (rejected > 0)
    Tell("skipped ", Count(rejected, "bad row"), "; see ", job_dir, "/rejected.tsv");
  if (summary["state"] == "stopped") Tell("run the same command again to go on");
  if (summary["stopped_early"] == true)
    Tell("stopped early, as the evaluations no longer improved");
  if (summary["samples_per_second"] > 0) TellTime(summary["time"]);
  return eval.is_null() ? OkStatus() : PrintEvaluation(summary);
}

StatusOr<int> RunWithProgress(const JobPlan& plan, const Compute& compute) {
  SystemClock clock;
  ProgressView view;
  return RunLocalJob(plan, compute,
                     [&](const pb::JobStatus& status) { view.Update(status, clock.NowSeconds()); });
}

}  // namespace

StatusOr<int> TrainCommand(const JobRequest& request, ComputeOptions options) {
  LocalStorage storage;
  OARLOCK_ASSIGN(const JobPlan plan, Preflight(request, BuiltinOps(), storage));
  OARLOCK_TRY(options.Follow(plan.places));
  if (options.threads == 0) options.threads = DefaultThreads(request.trainers);
  HoldSignals();
  OARLOCK_ASSIGN(const Compute compute, Compute::Choose(options));
  OARLOCK_ASSIGN(const Descriptor claim, ClaimLaunch(storage, plan.config.job_dir));
  Tell(ModelName(plan.config.job), " on ", Count(request.trainers, "trainer"), " (",
       compute.description(), ") and ", Count(request.pservers, "pserver"), ", in ",
       plan.config.job_dir);
  for (const std::string& note : plan.notes) Tell(note);
  for (const std::string& note : compute.Notes(plan.config.job.train(), request.trainers))
    Tell(note);
  OARLOCK_ASSIGN(const int exit_status, RunWithProgress(plan, compute));
  // The result is in the folder, so a closed pipe does not make the job a failure.
  if (const Status printed = PrintSummary(storage, plan.config.job_dir); !printed.ok())
    Tell(Message(printed));
  return exit_status;
}

StatusOr<int> MasterCommand(const JobRequest& request, const std::string& listen) {
  LocalStorage storage;
  HoldSignals();
  OARLOCK_ASSIGN(const JobPlan plan, Preflight(request, BuiltinOps(), storage));
  OARLOCK_TRY(CheckNoMasterAnswers(storage, plan.config.job_dir));
  for (const std::string& note : plan.notes) LogInfo(note);
  return RunMaster(plan, {.listen = listen});
}

}  // namespace oarlock
