#include "checkpoint/upgrade.h"

#include "settings/upgrade.h"

namespace oarlock {

Status Upgrade(pb::Manifest& manifest, uint32_t version) {
  if (version == kManifestVersion) return OkStatus();
  // A job that did not count its labels may have seen both.
  if (manifest.progress().rows_trained() > 0 &&
      manifest.positives_seen() + manifest.negatives_seen() == 0) {
    manifest.set_positives_seen(1);
    manifest.set_negatives_seen(1);
  }
  return Upgrade(*manifest.mutable_job());
}

}  // namespace oarlock
