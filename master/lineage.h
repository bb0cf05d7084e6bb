// What a manifest records of where its job came from, and of changes to its course.
#pragma once

#include "proto/checkpoint.pb.h"

namespace oarlock {

// For the first manifest of `job`, which starts from `parent`.
void TakeOver(const std::string& parent_checkpoint_dir, const pb::Manifest& parent,
              const pb::Job& job, pb::Manifest& manifest);

// Records what `job` excludes and the manifest's own does not.
void NoteExclusions(const pb::Job& job, pb::Manifest& manifest);

}  // namespace oarlock
