#include "trainer/step_recorder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/log.h"
#include "proto/features.h"

namespace oarlock {

StepRecorder::StepRecorder(const LoadedModel* model, Clock* clock, PhaseTimer* timer)
    : model_(model), clock_(clock), timer_(timer) {
  *report_.mutable_progress() = model->manifest().progress();
}

StatusOr<const StepInput*> StepRecorder::BeginStep(InputSource& source, Member& member) {
  OARLOCK_TRY(member.CheckTask());
  timer_->BeginStep(model_->job().train().trace() ? &member : nullptr);
  OARLOCK_ASSIGN(const StepInput* input, source.Next());
  timer_->SetStep(input->step + 1);
  timer_->End(pb::READING);
  return input;
}

pb::Coverage StepRecorder::CoverageOf(const StepInput& input, const HasRows& has_rows) const {
  CoverageTally tally;
  CoverageCounter(&model_->plan, model_->job().data()).Add(input, has_rows, tally);
  // That an untrained model knows no key says nothing of the features.
  if (input.step == 0 && !model_->manifest().has_parent()) {
    std::ranges::fill(*tally.counts.mutable_keys(), 0);
    std::ranges::fill(*tally.counts.mutable_new_keys(), 0);
  }
  return std::move(tally.counts);
}

void StepRecorder::EndStep(const PackedBatch& batch, const StepTotals& totals, bool first_of_task) {
  timer_->Write(report_);
  const double now = clock_->NowSeconds();
  if (const std::optional<double> before = std::exchange(step_end_seconds_, now)) {
    report_.set_longest_step_seconds(std::max(report_.longest_step_seconds(), now - *before));
    if (first_of_task)
      report_.set_longest_pause_seconds(std::max(report_.longest_pause_seconds(), now - *before));
  } else {
    LogInfo("first step done: step ", report_.progress().step() + 1);
  }
  if (const pb::DataConfig& data = model_->job().data(); IsBinary(data, 0)) {
    const size_t labels = LabelCount(data);
    int64_t positives = 0;
    int64_t negatives = 0;
    for (size_t i = 0; i < batch.labels.size(); i += labels) {
      positives += batch.labels[i] > 0 ? 1 : 0;
      negatives += batch.labels[i] == 0 ? 1 : 0;
    }
    report_.set_positives(report_.positives() + positives);
    report_.set_negatives(report_.negatives() + negatives);
  }
  if (totals.rows == 0) return;
  constexpr double kSmoothing = 0.05;
  const double loss = totals.loss_sum / static_cast<double>(totals.rows);
  pb::Progress& progress = *report_.mutable_progress();
  progress.set_rows_trained(progress.rows_trained() + totals.rows);
  progress.set_loss(loss);
  report_.set_recent_loss(
      report_.recent_loss() == 0 ? loss : std::lerp(report_.recent_loss(), loss, kSmoothing));
}

}  // namespace oarlock
