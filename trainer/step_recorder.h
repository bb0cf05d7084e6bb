#pragma once

#include <optional>

#include "engine/step/coverage_counter.h"
#include "trainer/loaded_model.h"
#include "trainer/phase_timer.h"

namespace oarlock {

// Owns what a trainer reports of one term's steps. Not thread-safe.
class StepRecorder {
 public:
  // The pointers must outlive it.
  StepRecorder(const LoadedModel* model, Clock* clock, PhaseTimer* timer);

  // Starts a step by taking its input, unless the task is void.
  StatusOr<const StepInput*> BeginStep(InputSource& source, Member& member);
  void EndPhase(pb::StepPhase phase) { timer_->End(phase); }
  void EndStep(const PackedBatch& batch, const StepTotals& totals, bool first_of_task);

  // Whether the step must find out which of its keys have rows, for CoverageOf.
  bool WantsCoverage(const StepInput& input) const {
    return input.batch.rows() > 0 && model_->MeasuresCoverageAt(input.step);
  }
  pb::Coverage CoverageOf(const StepInput& input, const HasRows& has_rows) const;

  pb::Report& report() { return report_; }

 private:
  const LoadedModel* model_;
  Clock* clock_;
  PhaseTimer* timer_;
  pb::Report report_;
  std::optional<double> step_end_seconds_;
};

}  // namespace oarlock
