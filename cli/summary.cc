#include "cli/summary.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include "cli/output.h"
#include "master/reject_log.h"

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

std::string Figures(Json eval) {
  const auto figure = [&](const std::string& name) {
    return eval[name].is_null() ? "undefined" : absl::StrFormat("%.4f", eval[name].get<double>());
  };
  const auto loss = [&](const std::string& name) {
    const std::string constant = "constant_" + name;
    return figure(name) +
           (eval.contains(constant) ? Cat(" (a constant: ", figure(constant), ")") : "");
  };
  if (eval.contains("accuracy"))
    return Cat("accuracy ", figure("accuracy"), ", log loss ", loss("logloss"));
  if (eval["logloss"].is_null() && eval["auc"].is_null() && !eval["rmse"].is_null())
    return "RMSE " + loss("rmse");
  return Cat("AUC ", figure("auc"), ", log loss ", loss("logloss"),
             eval["group_auc"].is_null() ? "" : ", group AUC " + figure("group_auc"));
}

Status PrintEvaluation(const Json& eval, const Json& best) {
  std::string text =
      Cat("eval: ", Count(eval["rows"].get<int64_t>(), "row"), ", ", Figures(eval),
          best.is_null() ? "" : ", of the best model, from step " + WithCommas(best.get<int64_t>()),
          "\n");
  const Json labels = eval.value("labels", Json::object());
  for (const auto& [label, figures] : labels.items())
    text += Cat("  ", Escape(label), ": ", Figures(figures), "\n");
  return Print(text);
}

// Summaries of earlier releases lack some fields, which then read as null.
Status PrintSummary(Json summary, const std::string& job_dir, const std::set<std::string>& told) {
  for (const std::string warning : summary["warnings"]) {
    if (!told.contains(warning)) Tell("warning: ", warning);
  }
  const auto count = [](const Json& value) { return value.get<int64_t>(); };
  OARLOCK_TRY(Print(summary["state"].get<std::string>(), ": ",
                    Count(count(summary["steps"]), "step"), ", ",
                    Count(count(summary["rows_trained"]), "row"), " trained, ",
                    Count(count(summary["table_rows"]), "table row"), ", ",
                    WithCommas(count(summary["samples_per_second"])), " rows/s\n"));
  if (summary.contains("found_features")) {
    const std::vector<std::string> names = summary["found_features"];
    Tell("features found: ", Escape(absl::StrJoin(names, ", ")));
  }
  if (summary.contains("trial")) {
    Tell("a trial on ", Count(count(summary["trial"]["rows"]), "held-out row"), " chose ",
         Count(count(summary["trial"]["epochs"]), "epoch"));
  }
  const Json eval = summary["eval"];
  // The bad rows among the latest are counted when those are trained.
  const bool trains_latest = summary.contains("latest_rows");
  const int64_t rejected = count(summary["rows_rejected"]) +
                           (eval.is_null() || trains_latest ? 0 : count(eval["rows_rejected"]));
  if (trains_latest && summary["state"] == "finished")
    Tell("the latest rows were evaluated first, and trained afterwards");
  if (rejected > 0) Tell("skipped ", Count(rejected, "bad row"), "; see ", RejectedPath(job_dir));
  if (summary["state"] == "stopped") Tell("run the same command again to go on");
  if (summary["stopped_early"] == true)
    Tell("stopped early, as the evaluations no longer improved");
  if (summary["samples_per_second"] > 0 && summary.contains("time")) TellTime(summary["time"]);
  return eval.is_null() ? OkStatus() : PrintEvaluation(eval, summary["best_step"]);
}

}  // namespace

void ShowSummary(const std::string& text, const std::string& job_dir,
                 const std::set<std::string>& told) {
  if (text.empty()) return;  // A second signal ended the job before it could write one.
  if (const Status printed = PrintSummary(Json::parse(text), job_dir, told); !printed.ok())
    Tell(Message(printed));
}

}  // namespace oarlock
