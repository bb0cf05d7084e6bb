#include "base/any_storage.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "init/yaml.h"

namespace oarlock {

StatusOr<int> InitCommand(const InitOptions& options) {
  AnyStorage storage;
  OARLOCK_ASSIGN(const Survey survey, SurveyFiles(storage, options.files));
  OARLOCK_ASSIGN(LabelChoice label,
                 ChooseLabel(survey, options.label, options.objective, options.positive));
  OARLOCK_ASSIGN(const InitPlan plan,
                 PlanJob(survey, std::move(label), options.max_bad_rows, options.date_order));
  for (const std::string& warning : plan.warnings) Tell("warning: ", warning);
  OARLOCK_TRY(Print(JobFileText(survey, plan)));
  return 0;
}

}  // namespace oarlock
