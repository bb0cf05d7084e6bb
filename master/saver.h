#pragma once

#include <map>
#include <optional>
#include <set>

#include "checkpoint/store.h"
#include "master/roster.h"

namespace oarlock {

// The job's last checkpoint, and the one that is being written.
class Saver {
 public:
  Saver(Storage* storage, const std::string& job_dir) : store_(storage, CheckpointDir(job_dir)) {}

  CheckpointStore& store() { return store_; }
  // It has no parts before the first commit.
  pb::Manifest& committed() { return committed_; }
  const pb::Manifest& committed() const { return committed_; }
  bool busy() const { return next_.has_value(); }
  // Of the checkpoint under way, or else the last; -1 if there is none.
  int64_t cut_step() const;

  // Takes on the latest checkpoint that is not known to be damaged, if there ever was one. Returns
  // a warning for each manifest that does not open.
  StatusOr<std::vector<std::string>> Open();
  // Returns whether the last checkpoint needs that part. If so, call Open.
  bool MarkDamaged(const std::string& part);

  // 0 for a base. The tables have `rows`, of which `changed_rows` changed since the last cut.
  int NextLayer(int64_t rows, int64_t changed_rows) const;
  // Starts a checkpoint of `manifest`, whose own parts do not count.
  void Begin(pb::Manifest manifest, int layer);
  void Await(int64_t task, const Seat* writer) { awaited_[task] = writer; }
  bool Awaits(int64_t task) const { return awaited_.contains(task); }
  bool Awaits(const Seat* writer) const;
  // Returns whether it was the last. If so, call Commit.
  bool Accept(int64_t task, const pb::Part& part);
  Status Commit(int keep, const std::string& spared_part);
  // Commits the last checkpoint again, if these are not its verdicts, it has gained interventions,
  // or its partitions were found in other files. It must not be busy.
  Status Amend(const pb::Verdicts& verdicts);
  // Gives up the checkpoint under way, if there is one.
  void Abandon();
  // The tables are those of the last checkpoint again.
  void Rewind();

 private:
  void Take(pb::Manifest manifest);

  CheckpointStore store_;
  pb::Manifest committed_;
  std::string stored_verdicts_;  // As they are on disk.
  int stored_interventions_ = 0;
  uint64_t stored_partitions_ = 0;  // A hash.
  std::set<std::string> damaged_parts_;
  std::optional<pb::Manifest> next_;
  std::map<int64_t, const Seat*> awaited_;  // By task.
  bool changes_lost_ = false;               // A cut took them, and was given up.
};

}  // namespace oarlock
