// YAML to and from the Job message. The message's fields are the only list of keys.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/status.h"
#include "proto/job.pb.h"

namespace oarlock {

struct WrittenJob {
  pb::Job job;
  std::set<std::string> keys;  // That were given, such as "model.hidden".
  std::string cluster = "{}";  // See job_cluster.h.
};

// `overrides` are KEY=VALUE. Errors name `source` and the line, or the override.
StatusOr<WrittenJob> ParseJobYaml(const std::string& text, const std::string& source,
                                  const std::vector<std::string>& overrides);

std::string ToYaml(pb::Job job);

// Sets every field that has a default to it, unless it is set.
void WriteOutDefaults(google::protobuf::Message& message);

}  // namespace oarlock
