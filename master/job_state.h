#pragma once

#include <optional>

#include "checkpoint/archive.h"
#include "data/files/partitions.h"

namespace oarlock {

// Where a job stands, as three manifests:
//
//   committed   the last checkpoint as it is stored, which is only ever replaced by a later one
//   baseline    what the job goes back to: that checkpoint, with what this run has learned since
//               without training, such as its settings, its files' places and a new partition
//   live        the baseline and the progress since
//
// The baseline and the live manifest share one archive. Touches no storage. Not thread-safe.
class JobState {
 public:
  // Starts over from two whole manifests. `baseline` has no parts if nothing was committed.
  void Open(pb::Manifest committed, pb::Manifest baseline);

  const pb::Manifest& committed() const { return committed_; }
  const pb::Manifest& baseline() const { return baseline_; }
  // Ignore its list of parts: only the other two have a valid one.
  const pb::Manifest& live() const { return live_; }
  pb::Manifest& live() { return live_; }
  const Archive& archive() const { return archive_; }

  const pb::Job& job() const { return live_.job(); }
  int64_t step() const { return live_.progress().step(); }
  int64_t first_step() const { return FirstStep(live_); }
  bool has_checkpoint() const { return !committed_.parts().empty(); }

  // Those that were begun, the archived ones included.
  int partition_count() const;
  const pb::DataPartition& partition(int index) const;

  // Drops the progress since the baseline. Recoveries stay on record.
  void RollBack();
  // Makes an edited copy of the baseline the new one, and rolls back to it. No checkpoint may be
  // under way.
  void Rebase(pb::Manifest baseline);
  // Records the survey of the present partition, which a rollback keeps.
  void SetSurvey(const pb::Survey& survey);

  // `manifest`, which was cut from the live one, is now stored.
  void OnCommitted(pb::Manifest manifest);
  // The baseline with `verdicts`, if that is worth storing though no step was trained: it has other
  // verdicts, new interventions, or partitions that were found in other files.
  std::optional<pb::Manifest> Amendment(const pb::Verdicts& verdicts) const;
  void OnAmended(pb::Manifest amendment);

 private:
  pb::Manifest committed_;
  pb::Manifest baseline_;
  pb::Manifest live_;
  Archive archive_;
  bool has_new_history_ = false;  // The baseline tells of the past what `committed_` does not.
};

}  // namespace oarlock
