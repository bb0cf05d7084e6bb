#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "cli/describe_recipe.h"
#include "cli/model_commands.h"
#include "cli/output.h"
#include "inference/predictor.h"
#include "inference/stored_model.h"

namespace oarlock {

StatusOr<int> PassesCommand(const PassesOptions& options) {
  std::string text;
  if (options.model.empty()) {
    if (!options.skipped.empty() || !options.dump_folder.empty())
      return Mistake("--skip and --dump need a MODEL");
    for (const Pass& pass : ServingPasses()) {
      text += absl::StrFormat("%-21s%s\n", AbslView(pass.name), AbslView(pass.doc));
    }
  } else {
    const PassOptions passes{{options.skipped.begin(), options.skipped.end()}, options.dump_folder};
    OARLOCK_ASSIGN(const auto predictor,
                   Predictor::Open({.path = options.model}, {.passes = passes}));
    for (const PassReport& report : predictor->passes()) {
      text += absl::StrFormat("%-21s%-11s%s\n", report.name,
                              report.changed ? "changed" : "unchanged", Count(report.ops, "op"));
    }
  }
  OARLOCK_TRY(Print(text));
  return 0;
}

Status PrintExport(const StoredModel& model) {
  const pb::Export& manifest = *model.origin;
  std::string text;
  const auto line = [&](const char* name, const auto&... parts) {
    text += absl::StrFormat("%-12s%s\n", name, Escape(Cat(parts...)));
  };
  const auto names = [](const auto& columns) {
    return absl::StrJoin(columns, ", ",
                         [](std::string* list, const auto& column) { *list += column.name(); });
  };
  line("export", manifest.id());
  line("job", manifest.job_dir());
  line("step", WithCommas(manifest.step()));
  line("digest", manifest.model_digest());
  if (!manifest.recipe().dense().empty())
    line("columns", "dense: ", names(manifest.recipe().dense()));
  if (!manifest.recipe().sparse().empty())
    line("columns", "sparse: ", names(manifest.recipe().sparse()));
  text += DescribeRecipe(manifest.recipe());
  for (const pb::FeatureCoverage& feature : manifest.coverage()) {
    const auto percent = [](double share) { return absl::StrFormat("%.1f%%", 100 * share); };
    line("coverage", feature.name(), ": ", percent(feature.missing_share()), " missing",
         feature.has_new_share() ? Cat(", ", percent(feature.new_share()), " new") : "",
         feature.is_new_daily() ? ", new every day" : "");
  }
  for (const pb::VarDesc& var : manifest.inputs()) {
    OARLOCK_ASSIGN(const Tensor like, Describe(var));
    line("input", var.name(), " ", NameOf(like.type), ToString(like.shape),
         like.lod.empty() ? "" : " lod 1");
  }
  for (const pb::ExportedTable& table : manifest.tables()) {
    line("table", table.variable(), ", ", Count(table.rows(), "row"), ", ", table.width(),
         " wide, ", FoldCase(pb::ExportedTable::Encoding_Name(table.encoding())), ", ",
         Count(table.index().bytes() + table.keys().bytes() + table.values().bytes(), "byte"));
  }
  for (const auto& [name, value] : model.weights) line("dense", name, " ", ToString(value->shape));
  return Print(text);
}

}  // namespace oarlock
