#pragma once

#include <set>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "base/status.h"
#include "proto/master.pb.h"

namespace oarlock {

// Of a Job that was suspended for good. A queue may suspend one for a while.
inline constexpr const char* kEndedAnnotation = "oarlock/ended";

// What a release's Jobs and pods tell.
struct ReleaseState {
  // Starting or ended. Its warnings say what keeps pods from running.
  pb::JobStatus status;
  StatusOr<std::string> summary = "";  // See JobHandle::Summary.
  std::string in_namespace;
  std::string master_pod;  // If one runs.
  bool is_master_ready = false;
  // The name of each pod's process, and its own. The oldest comes first.
  std::vector<std::pair<std::string, std::string>> pods;
  std::set<std::string> roles;
  std::set<std::string> troubled_roles;  // With a pod that cannot start, or has failed.
};

// `objects` is a list of them, as the API gives it.
StatusOr<ReleaseState> ReadRelease(const std::string& name, nlohmann::ordered_json objects);

}  // namespace oarlock
