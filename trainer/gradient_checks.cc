#include "trainer/gradient_checks.h"

#include <algorithm>

#include <absl/strings/str_join.h>

namespace oarlock {
namespace {

constexpr size_t kMostNamed = 10;

Status Explain(const Status& status, const LoadedModel& model, int64_t step, const char* lead,
               std::span<const RowOrigin> rows) {
  const auto name = [&](std::string* text, RowOrigin row) {
    *text += Cat(model.manifest().files(row.file).path(), ":", row.line);
  };
  return Error(status.code(), "step ", step + 1, " was not applied: ", Message(status), lead,
               absl::StrJoin(rows.first(std::min(rows.size(), kMostNamed)), ", ", name),
               rows.size() > kMostNamed ? " and more" : "",
               ". Lower the learning rates, and run again to go on from the last checkpoint; if "
               "its weights are already too large, first delete its manifest to go back one more");
}

}  // namespace

Status SumFinite(GradientSummer& summer, const StepInput& input, Collective* collective) {
  OARLOCK_ASSIGN(const bool finite, summer.Sum(input, {0, input.batch.rows()}, collective));
  return finite ? OkStatus() : absl::OutOfRangeError("the loss or a gradient is not finite");
}

Status CheckFinite(const StepTotals& totals) {
  return totals.finite ? OkStatus()
                       : absl::OutOfRangeError("the summed loss or gradient is not finite");
}

StatusOr<std::vector<RowOrigin>> FindNonFiniteRows(GradientSummer& summer, const StepInput& input,
                                                   size_t most) {
  std::vector<RowOrigin> found;
  std::vector<Range> suspects = {{0, input.batch.rows()}};
  while (!suspects.empty() && found.size() < most) {
    const Range range = suspects.back();
    suspects.pop_back();
    OARLOCK_ASSIGN(const bool finite, summer.Sum(input, range, nullptr));
    if (finite || range.size() == 0) continue;
    if (range.size() == 1) {
      found.push_back(input.batch.origins[range.begin]);
    } else {
      const size_t middle = range.begin + range.size() / 2;
      suspects.insert(suspects.end(), {{middle, range.end}, {range.begin, middle}});
    }
  }
  return found;
}

Status ExplainNonFinite(const Status& status, const LoadedModel& model, const StepInput& input) {
  if (!absl::IsOutOfRange(status)) return status;
  OARLOCK_ASSIGN(const std::vector<RowOrigin> rows,
                 FindNonFiniteRows(*model.replica->summer, input, kMostNamed + 1));
  return rows.empty() ? ExplainOverflow(status, model, input)
                      : Explain(status, model, input.step, " for rows ", rows);
}

Status ExplainOverflow(const Status& status, const LoadedModel& model, const StepInput& input) {
  if (!absl::IsOutOfRange(status)) return status;
  return Explain(status, model, input.step, "; the step has rows ", input.batch.origins);
}

}  // namespace oarlock
