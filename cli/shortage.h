// Ends the program with a message when it cannot get a thread or memory.
#pragma once

namespace oarlock {

// Call it first in main. From then on, a thread that cannot be started, an allocation that
// `ulimit -v` or `-d` refuses, and an exception that nothing catches each end the process at once,
// with exit status 1. A job's folder is then as after a kill, so the job can resume.
void EndOnShortage();

}  // namespace oarlock
