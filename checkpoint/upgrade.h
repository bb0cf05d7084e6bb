#pragma once

#include <cstdint>

#include "base/status.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// Writers always write this format. Readers take it and all before it.
inline constexpr uint32_t kManifestVersion = 6;

// Makes a manifest that was stored in format `version` say the same in the current format. Every
// manifest that is read passes through here, so no other code knows of earlier formats.
Status Upgrade(pb::Manifest& manifest, uint32_t version);

}  // namespace oarlock
