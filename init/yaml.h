#pragma once

#include <string>

#include "init/plan.h"

namespace oarlock {

// A commented job file. No text from the data can end a value or a comment in it.
std::string JobFileText(const Survey& survey, const InitPlan& plan);

}  // namespace oarlock
