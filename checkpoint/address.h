// DIR, DIR@STEP, DIR@TAG and DIR@PARTITION: how people name one checkpoint of a job.
#pragma once

#include "checkpoint/store.h"

namespace oarlock {

struct CheckpointAddress {
  // An '@' counts only if a job's folder stands before it, and the whole text is none.
  static CheckpointAddress Parse(Storage& storage, const std::string& text);

  std::string job_dir;
  std::optional<std::string> when;  // Without it, the latest.
};

struct FoundCheckpoint {
  std::string path;  // Of the manifest.
  pb::Manifest manifest;
};

// A Mistake lists what the job has in its place.
StatusOr<FoundCheckpoint> FindCheckpoint(Storage& storage, const CheckpointAddress& address);

// The model at an address. That of a whole job is its best, if it keeps that.
StatusOr<pb::Manifest> FindModel(Storage& storage, const CheckpointAddress& address);

}  // namespace oarlock
