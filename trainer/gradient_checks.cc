#include "trainer/gradient_checks.h"

#include <absl/strings/str_join.h>

namespace oarlock {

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
  constexpr size_t kMostNamed = 10;
  OARLOCK_ASSIGN(std::vector<RowOrigin> rows,
                 FindNonFiniteRows(*model.replica->summer, input, kMostNamed + 1));
  const bool found = !rows.empty();
  if (!found) rows.assign(input.batch.origins.begin(), input.batch.origins.end());
  const bool more = rows.size() > kMostNamed;
  if (more) rows.resize(kMostNamed);
  const auto name = [&](std::string* text, RowOrigin row) {
    *text += Cat(model.manifest().files(row.file).path(), ":", row.line);
  };
  return Error(status.code(), "step ", input.step + 1, " was not applied: ", Message(status),
               found ? " for rows " : "; the step has rows ", absl::StrJoin(rows, ", ", name),
               more ? " and more" : "",
               ". Lower the learning rates, and run again to go on from the last checkpoint; if "
               "its weights are already too large, first delete its manifest to go back one more");
}

}  // namespace oarlock
