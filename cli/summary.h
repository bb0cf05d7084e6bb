#pragma once

#include <string>

namespace oarlock {

// Shows the text of a job's summary.json, which may be empty. The result is in the folder, so a
// closed pipe is only told of.
void ShowSummary(const std::string& text, const std::string& job_dir);

}  // namespace oarlock
