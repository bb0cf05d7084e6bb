// What both step loops do about gradients that are not finite.
#pragma once

#include <span>
#include <vector>

#include "trainer/loaded_model.h"

namespace oarlock {

// As GradientSummer::Sum for the whole batch, but kOutOfRange if anything is not finite.
Status SumFinite(GradientSummer& summer, const StepInput& input, Collective* collective);
// kOutOfRange unless the totals are finite.
Status CheckFinite(const StepTotals& totals);

// Up to `most` rows of the prepared batch whose own loss or gradient is not finite.
StatusOr<std::vector<RowOrigin>> FindNonFiniteRows(GradientSummer& summer, const StepInput& input,
                                                   size_t most);
// Adds the rows to blame, and the remedy, to a step's kOutOfRange. Passes any other status on.
Status ExplainNonFinite(const Status& status, const LoadedModel& model, const StepInput& input);
// The same for a sum over trainers, of which no single row is the cause. It does not run the model.
Status ExplainOverflow(const Status& status, const LoadedModel& model, const StepInput& input);

}  // namespace oarlock
