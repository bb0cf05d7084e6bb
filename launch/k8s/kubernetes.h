// Jobs as releases of the Helm chart, through the user's helm and kubectl. A job goes by its
// folder, which this machine need not see.
#pragma once

#include <optional>

#include "launch/job_handle.h"
#include "preflight/preflight.h"
#include "runtime/compute.h"

namespace oarlock {

struct Release {
  std::string job_dir;
  std::string name;
  std::string in_namespace;  // Empty: that of kubectl's context.
  std::string values;        // JSON.
};
// Checks what can be checked without the data.
StatusOr<Release> PlanRelease(const JobRequest& request, const ComputeOptions& compute);

StatusOr<std::string> RenderRelease(const Release& release);
// It replaces a release of that folder that has ended. A Mistake if one runs.
Status InstallRelease(const Release& release);

StatusOr<std::unique_ptr<JobHandle>> OpenKubernetesJob(const std::string& job_dir,
                                                       const std::string& in_namespace);

// Where this user last installed the job, unless it has run elsewhere since.
std::optional<std::string> NotedNamespace(const std::string& job_dir);
void ForgetNamespace(const std::string& job_dir);

}  // namespace oarlock
