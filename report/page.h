#pragma once

#include <string>
#include <string_view>

#include "report/report.h"

namespace oarlock {

// Every page starts so, by which an earlier one is told from any other file.
inline constexpr std::string_view kPageStart = "<!DOCTYPE html>\n<!-- An Oarlock report. -->\n";

// One file of HTML that loads nothing and runs no script. Its size does not grow with the job's
// length, and the same report always gives the same bytes.
std::string PageOf(const Report& report);

}  // namespace oarlock
