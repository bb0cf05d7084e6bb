#include "checkpoint/upgrade.h"

namespace oarlock {

void Upgrade(pb::Manifest& manifest, uint32_t version) {
  if (version == kManifestVersion) return;
  // A job that did not count its labels may have seen both.
  if (manifest.progress().rows_trained() > 0 &&
      manifest.positives_seen() + manifest.negatives_seen() == 0) {
    manifest.set_positives_seen(1);
    manifest.set_negatives_seen(1);
  }
}

}  // namespace oarlock
