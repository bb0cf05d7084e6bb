// What all kinds of link to a pserver say when they fail.
#pragma once

#include <string>

#include "base/status.h"

namespace oarlock {

// How often a wait on a link asks whether it is still wanted.
inline constexpr double kLinkPollSeconds = 0.05;

inline Status ConnectionFailed() { return absl::UnavailableError("the connection failed"); }

inline Status NoAnswerIn(double seconds) {
  return Error(StatusCode::kDeadlineExceeded, "no answer in ", seconds,
               " s, the limit of recovery.step_seconds");
}

inline Status BlamePserver(const std::string& address, const Status& status) {
  return status.ok() ? status : Annotate(status, "the pserver at " + address);
}

}  // namespace oarlock
