#pragma once

#include <array>

#include "rpc/member.h"

namespace oarlock {

// Divides a trainer's time among the phases of its steps. Not thread-safe.
class PhaseTimer {
 public:
  explicit PhaseTimer(Clock* clock) : clock_(clock) {}

  // The time until now is in no phase. If `tracer` is not null, it is told of each phase of the
  // process's first steps.
  void BeginStep(Member* tracer) {
    constexpr int kMostTracedSteps = 2000;
    tracer_ = tracer != nullptr && traced_steps_++ < kMostTracedSteps ? tracer : nullptr;
    mark_seconds_ = clock_->NowSeconds();
  }

  void SetStep(int64_t step) { step_ = step; }

  // The time since the last call was in `phase`.
  void End(pb::StepPhase phase) {
    const double begin = std::exchange(mark_seconds_, clock_->NowSeconds());
    seconds_[phase] += mark_seconds_ - begin;
    if (tracer_ == nullptr) return;
    pb::Notes notes;
    pb::Notes::Span& span = *notes.add_spans();
    span.set_phase(phase);
    span.set_step(step_);
    span.set_begin_seconds(begin);
    span.set_end_seconds(mark_seconds_);
    tracer_->Note(notes);
  }

  void Write(pb::Report& report) const {
    report.mutable_phase_seconds()->Assign(seconds_.begin(), seconds_.end());
  }

 private:
  Clock* clock_;
  Member* tracer_ = nullptr;
  int64_t step_ = 0;
  int64_t traced_steps_ = 0;
  double mark_seconds_ = 0;
  std::array<double, pb::StepPhase_ARRAYSIZE> seconds_{};
};

}  // namespace oarlock
