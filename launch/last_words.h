#pragma once

#include "base/status.h"

namespace oarlock {

// Says on standard error why the process ends. In a role with JSON logs, that is a line like the
// others.
void TellError(const Status& error, bool is_role);

}  // namespace oarlock
