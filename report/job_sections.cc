#include <set>

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "report/blocks.h"
#include "report/figures.h"
#include "report/sections.h"

namespace oarlock {
namespace {

using Json = nlohmann::ordered_json;

Html StateBanner(const JobRecord& job) {
  if (job.state == "finished") return {};
  if (job.state == "failed")
    return Element("p class='banner failed'", "The job has failed: ", TextAt(job.summary, "error"));
  if (job.state == "stopped") {
    return Element("p class='banner'", "The job was stopped before its end. ",
                   "To go on, run its oarlock train command again.");
  }
  return Element("p class='banner'", "The job is still running. This page shows how far it had ",
                 "come when the page was written.");
}

Html WhyNoEvaluation(const JobRecord& job) {
  if (job.state != "finished")
    return Missing("There is no final evaluation, because the job has not finished.");
  return Missing("There is no final evaluation. The job has no evaluation rows, or it chose its ",
                 "best model on other rows than it has now.");
}

Html TrainingTiles(const JobRecord& job) {
  const Json& summary = job.summary;
  const std::optional<double> rejected = NumberAt(summary, "rows_rejected");
  const std::optional<double> best_step = NumberAt(summary, "best_step");
  Html tiles =
      Join(Tile("Steps", Whole(NumberAt(summary, "steps").value_or(job.step)),
                best_step ? "the best model is of step " + Whole(best_step) : ""),
           Tile("Rows trained", Whole(NumberAt(summary, "rows_trained").value_or(job.rows_trained)),
                rejected > 0 ? Whole(rejected) + " rejected" : ""));
  if (const std::optional<double> rows = NumberAt(summary, "table_rows"))
    tiles += Tile("Table rows", Whole(rows));
  if (const std::optional<double> speed = NumberAt(summary, "samples_per_second"); speed > 0)
    tiles += Tile("Rows a second", Whole(speed));
  return Tiles(tiles);
}

Html CourseNotes(const Json& summary) {
  Html notes;
  if (MemberAt(summary, "stopped_early") == true)
    notes += Note("Training stopped early, as the evaluations no longer improved.");
  if (const Json& latest = MemberAt(summary, "latest_rows"); latest.is_object()) {
    notes += Note("The job evaluated its latest ", Whole(NumberAt(latest, "rows")),
                  " rows, and then trained them from step ", Whole(NumberAt(latest, "first_step")),
                  " on. The evaluation is of the model before that.");
  }
  if (const Json& parent = MemberAt(summary, "parent"); parent.is_object()) {
    notes += Note("The job started from step ", Whole(NumberAt(parent, "step")), " of ",
                  Element("bdi", TextAt(parent, "job_dir")), ".");
  }
  if (const Json& recoveries = MemberAt(summary, "recoveries"); !recoveries.empty()) {
    notes += Note("The job lost a process and recovered ",
                  Count(static_cast<int64_t>(recoveries.size()), "time"), ".");
  }
  return notes;
}

Html TrialCard(const Json& trial) {
  if (!trial.is_object()) return {};
  LineChart chart{.x_label = "epochs", .series = {{}}};
  for (const Json& point : MemberAt(trial, "losses")) {
    const std::optional<double> epochs = NumberAt(point, "epochs");
    const std::optional<double> loss = NumberAt(point, "loss");
    // Another penalty than the chosen one may have had runs too.
    if (epochs && loss && NumberAt(point, "table_l2") == NumberAt(trial, "table_l2"))
      chart.series[0].points.push_back({*epochs, *loss});
  }
  const double chosen = NumberAt(trial, "epochs").value_or(0);
  chart.marked_x = {chosen};
  return Card(Join("Loss in the trial run"),
              Join(Draw(chart), Note("The job chose to train for ", absl::StrFormat("%.3g", chosen),
                                     chosen == 1 ? " epoch" : " epochs", ", by its loss on ",
                                     Whole(NumberAt(trial, "rows")), " held-out training rows.")));
}

// Each feature gets a line of its own.
Html SettingLines(const std::string& line, size_t& bytes_left) {
  constexpr size_t kMostItems = 200;
  const std::string broken =
      absl::StrReplaceAll(line, {{": [{", ": [\n    {"}, {"}, {", "},\n    {"}});
  const std::vector<std::string> items = absl::StrSplit(broken, '\n');
  Html html;
  size_t shown = 0;
  // A key's own line is always shown, so that a long list hides no later key.
  for (; shown < std::min(items.size(), kMostItems) && (shown == 0 || bytes_left > 0); ++shown) {
    const Html item = Html::Text(items[shown], 500);
    bytes_left -= std::min(bytes_left, item.markup().size());
    html += Join(item, "\n");
  }
  if (shown < items.size()) html += Cat("    … and ", items.size() - shown, " more\n");
  return html;
}

}  // namespace

Html ResultSection(const JobRecord& job) {
  const Json& evaluation = MemberAt(job.summary, "eval");
  return Join(StateBanner(job),
              evaluation.is_object() ? EvaluationFigures(evaluation) : WhyNoEvaluation(job),
              TrainingTiles(job), CourseNotes(job.summary));
}

Html WarningsSection(const Report& report) {
  constexpr size_t kMostWarnings = 30;
  std::vector<std::string> warnings;
  if (report.measurement.ok()) warnings = report.measurement->warnings;
  warnings.insert(warnings.end(), report.job.warnings.begin(), report.job.warnings.end());
  // Those of partitions are shown beside the partitions, where they hide no other.
  std::set<std::string_view> of_partitions;
  for (const PartitionRecord& partition : report.job.partitions)
    of_partitions.insert(partition.warnings.begin(), partition.warnings.end());
  std::erase_if(warnings, [&](const std::string& text) { return of_partitions.contains(text); });
  if (!of_partitions.empty()) {
    warnings.insert(
        warnings.begin(),
        Cat("the partitions have ", Count(std::ssize(of_partitions), "warning"), "; see Drift"));
  }
  if (warnings.empty()) return Note("There are none.");
  Html list;
  for (size_t i = 0; i < std::min(warnings.size(), kMostWarnings); ++i)
    list += Element("li", warnings[i]);
  return Join(Element("ul class='warnings'", list),
              NoteOfOmitted(warnings.size(), kMostWarnings, "warning"));
}

Html CurvesSection(const JobRecord& job) {
  const std::optional<double> best_step = NumberAt(job.summary, "best_step");
  const auto card = [&](const std::string& title, const std::vector<Point>& points) {
    LineChart chart{.x_label = "step", .series = {{"", points}}, .has_whole_x = true};
    if (best_step) chart.marked_x = {*best_step};
    return Card(Join(title), Draw(chart));
  };
  Html training;
  if (!job.training_loss.empty()) training = card("Training loss", job.training_loss);
  Html evaluations;
  const bool is_of_classes = job.evaluations.contains("logloss") || job.evaluations.contains("auc");
  for (const std::string metric : {"logloss", "auc", "accuracy", "rmse"}) {
    const auto curve = job.evaluations.find(metric);
    if (curve == job.evaluations.end() || curve->second.size() < 2) continue;
    if (metric != "rmse" || !is_of_classes)
      evaluations += card(TitleOf(metric) + " in evaluations", curve->second);
  }
  Html html = Cards(Join(training, evaluations, TrialCard(MemberAt(job.summary, "trial"))));
  if (training.empty())
    html += Missing("There is no training curve, because metrics.jsonl has no loss.");
  if (evaluations.empty()) {
    html += Note("There is no evaluation curve, because the job has evaluated ",
                 job.evaluations.empty() ? "nothing" : "only once",
                 ". Set evaluation.every_epochs or evaluation.every_steps to get one.");
  } else if (MemberAt(job.summary, "eval").contains("labels")) {
    html += Note("The evaluation curves are those of the first label.");
  }
  if (best_step) html += Note("The dashed line marks the best model.");
  return html;
}

Html SettingsSection(const JobRecord& job) {
  constexpr size_t kMostKeys = 200;
  if (job.settings.empty()) return Missing("The job's folder has no job.used.yaml.");
  const std::vector<std::string> lines = absl::StrSplit(job.settings, '\n', absl::SkipWhitespace());
  size_t bytes_left = 100'000;
  Html text;
  for (size_t i = 0; i < std::min(lines.size(), kMostKeys); ++i)
    text += SettingLines(lines[i], bytes_left);
  return Join(Element("pre", text), NoteOfOmitted(lines.size(), kMostKeys, "line"));
}

}  // namespace oarlock
