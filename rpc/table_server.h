// A pserver as its transports see it.
#pragma once

#include <absl/functional/function_ref.h>

#include "rpc/table_calls.h"

namespace oarlock {

// Learns that a call has its result.
class AnswerListener {
 public:
  virtual ~AnswerListener() = default;
  // Runs once for a call, on any thread. It must neither wait nor call the server.
  virtual void OnAnswer() = 0;
};

// Thread-safe. A call that waits, for other trainers or for a save, holds no thread. Each Begin
// needs an End, and the envelope and the listener must stay alive between the two.
class TableServer {
 public:
  virtual ~TableServer() = default;
  // Takes a call that has no result. Waits only for the work that the pserver is doing.
  virtual void Begin(CallEnvelope& call, AnswerListener* listener) = 0;
  // Call it once the reply is sent or the caller has gone. It withdraws a call that has no result,
  // and that call changes nothing. The pserver may use the thread for a while, to prepare the next
  // call. When it returns, the listener has either finished or will never run.
  virtual void End(CallEnvelope& call) = 0;
};

// Of a call whose listener has been told.
inline const Status& ResultOf(const CallEnvelope& call) {
  OARLOCK_CHECK(call.result.has_value());
  return *call.result;
}

// Serves a call on a thread that may wait, and passes its outcome to `reply`.
void ServeOnThisThread(TableServer& server, CallEnvelope& call, const StillWanted& wanted,
                       absl::FunctionRef<void(const Status&)> reply);

}  // namespace oarlock
