// Making a job's folder ready for a run.
#pragma once

#include <string>

#include "base/storage.h"

namespace oarlock {

// Makes the folder, and keeps other users out of it, as it will hold raw rows. Below a setgid
// folder, its group stays in. A folder that holds other things keeps its rights, and the job's own
// entries get these. A folder that is not mounted has no rights, and needs no making.
Status MakePrivateFolder(const std::string& folder);

// Removes the job from its folder, and nothing else. The caller must know that it is not running.
Status RemoveJob(Storage& storage, const std::string& job_dir);

}  // namespace oarlock
