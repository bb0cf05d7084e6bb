#include "launch/last_words.h"

#include <cstdio>

#include "base/environment.h"
#include "base/log.h"
#include "base/printable.h"

namespace oarlock {

void TellError(const Status& error, bool is_role) {
  if (is_role && FromEnvironment({"OARLOCK_LOG_FORMAT"}) == "json") {
    LogWarning(Message(error));
  } else {
    std::fputs(Printable(Cat("oarlock: ", Message(error), "\n")).c_str(), stderr);
  }
}

}  // namespace oarlock
