// Reads YAML into the Job message. The message's fields are the only list of keys.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "proto/job.pb.h"

namespace oarlock {

// A job as its file and its overrides give it, with nothing checked but the types of its values.
struct WrittenJob {
  pb::Job job;                 // With the marks of settings/given.h.
  std::string cluster = "{}";  // See cluster.h.
};

// `overrides` are KEY=VALUE. Errors name `source` and the line, or the override.
StatusOr<WrittenJob> ParseJobYaml(const std::string& text, const std::string& source,
                                  const std::vector<std::string>& overrides);

}  // namespace oarlock
