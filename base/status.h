// Errors are absl::Status. Their code decides what happens to a job:
//   kInvalidArgument                         a mistake in arguments, job file or data (exit 2)
//   kFailedPrecondition                      the job stopped before data that looks wrong (exit 4)
//   kUnavailable, kDeadlineExceeded, kAborted  a peer or link failed; the job can recover
//   anything else                            a failure that ends the job (exit 1)
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "base/text.h"

namespace oarlock {

using absl::OkStatus;
using absl::Status;
using absl::StatusCode;
using absl::StatusOr;

template <typename... Parts>
Status Error(StatusCode code, const Parts&... parts) {
  return Status(code, Cat(parts...));
}

// An error that the user can mend in the arguments, the job file or the data.
template <typename... Parts>
Status Mistake(const Parts&... parts) {
  return Error(StatusCode::kInvalidArgument, parts...);
}

inline std::string Message(const Status& status) { return std::string(status.message()); }

// Puts "`context`: " before the message of an error.
inline Status Annotate(const Status& status, std::string_view context) {
  return status.ok() ? status : Error(status.code(), context, ": ", Message(status));
}

inline bool IsTransient(const Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) || absl::IsAborted(status);
}

inline int ExitStatus(const Status& status) {
  if (status.ok()) return 0;
  if (absl::IsFailedPrecondition(status)) return 4;
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

// Asked now and then by whatever waits or works long. An error ends it.
using StillWanted = std::function<Status()>;

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

}  // namespace oarlock

// A broken invariant is a crash. Never use this on input.
#define OARLOCK_CHECK(condition) \
  ((condition) ? void() : ::oarlock::CheckFailed(#condition, __FILE__, __LINE__))

#define OARLOCK_TRY(expression)                                       \
  if (::absl::Status tried_ = (expression); tried_.ok()) [[likely]] { \
  } else                                                              \
    return tried_

#define OARLOCK_JOIN_INNER(a, b) a##b
#define OARLOCK_JOIN(a, b) OARLOCK_JOIN_INNER(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define OARLOCK_ASSIGN_INNER(result, target, expression) \
  auto result = (expression);                            \
  if (!result.ok()) return result.status();              \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define OARLOCK_ASSIGN(target, expression) \
  OARLOCK_ASSIGN_INNER(OARLOCK_JOIN(result_, __LINE__), target, expression)
