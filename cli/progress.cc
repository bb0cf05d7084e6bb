#include "cli/progress.h"

#include <unistd.h>

#include <algorithm>

#include <absl/strings/str_format.h>

#include "cli/output.h"
#include "cli/terminal.h"

namespace oarlock {

ProgressView::ProgressView() : terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressView::~ProgressView() {
  if (terminal_) std::fputs(kClearLine, stderr);
}

std::string ProgressView::Figures(const pb::JobStatus& status, double now_seconds) {
  constexpr double kWindowSeconds = 10;
  const Sample now{now_seconds, status.progress().step(), status.progress().rows_trained()};
  if (!older_ || now.step < newer_.step) older_ = newer_ = now;
  if (now.seconds - newer_.seconds > kWindowSeconds) older_ = std::exchange(newer_, now);
  std::string text = Count(now.rows, "row");
  if (now.step <= older_->step) return text;
  const double seconds = now.seconds - older_->seconds;
  const double rate = static_cast<double>(now.rows - older_->rows) / seconds;
  const double left = seconds * static_cast<double>(status.total_steps() - now.step) /
                      static_cast<double>(now.step - older_->step);
  return absl::StrFormat("%s  %s rows/s  loss %.4f  %s left", text,
                         WithCommas(static_cast<int64_t>(rate)), status.recent_loss(),
                         ClockText(left));
}

void ProgressView::Update(const pb::JobStatus& status, double now_seconds) {
  constexpr double kLineSeconds = 2;
  for (const std::string& warning : status.warnings()) {
    // Those of a job that is ending come with its summary.
    const bool is_ending = status.places().empty() && !status.processes().empty();
    if (is_ending || !warnings_.insert(warning).second) continue;
    if (terminal_) std::fputs(kClearLine, stderr);
    Tell("warning: ", warning);
  }
  const int64_t total = status.total_steps();
  const int64_t step = std::min(status.progress().step(), total);
  const bool running = status.state() == "running" && total > 0;
  std::string line = status.state();
  if (running)
    line = absl::StrFormat("%3d%%  %s", 100 * step / total, Figures(status, now_seconds));
  if (running && !status.partition().empty()) line += "  " + Escape(status.partition());
  if (terminal_) {
    DrawLine(line, step, running ? total : 0);
  } else if (state_ != status.state() ||
             (running && now_seconds - shown_seconds_ >= kLineSeconds)) {
    if (running) Tell("step ", WithCommas(step), " of ", WithCommas(total), " ", line);
    if (status.state() == "recovering") Tell(line);
    shown_seconds_ = now_seconds;
  }
  state_ = status.state();
}

}  // namespace oarlock
