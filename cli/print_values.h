#pragma once

#include "base/storage.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// Lines of variable, feature, key, weights and optimizer state. A record that tracks its use also
// has its number of steps, and the steps since the last.
Status PrintValues(Storage& storage, const std::string& checkpoint_dir,
                   const pb::Manifest& manifest);

}  // namespace oarlock
