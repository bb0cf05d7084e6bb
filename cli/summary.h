#pragma once

#include <set>
#include <string>

namespace oarlock {

// Shows the text of a job's summary.json, which may be empty. The result is in the folder, so a
// closed pipe is only told of. Warnings that are `told` already are left out.
void ShowSummary(const std::string& text, const std::string& job_dir,
                 const std::set<std::string>& told);

}  // namespace oarlock
