#pragma once

#include <map>
#include <optional>

#include "master/roster.h"

namespace oarlock {

// The checkpoint that is under way: members write its parts, and then its manifest is committed.
// Touches no storage. Not thread-safe. After one is given up, the next is a base.
class Saver {
 public:
  bool busy() const { return next_.has_value(); }
  // Of the checkpoint under way, or else of `last`; -1 if there is none.
  int64_t CutStep(const pb::Manifest& last) const;

  // 0 for a base. The tables have `rows`, of which `changed_rows` changed since the last cut.
  int NextLayer(const pb::Manifest& last, int64_t rows, int64_t changed_rows) const;
  // Starts the checkpoint after `last`. The parts of `live` do not count.
  void Begin(const pb::Manifest& last, pb::Manifest live, int layer);
  void Await(int64_t task, const Seat* writer) { awaited_[task] = writer; }
  bool Awaits(int64_t task) const { return awaited_.contains(task); }
  bool Awaits(const Seat* writer) const;
  // Whether it waits for a trainer that is to leave.
  bool AwaitsALeaver() const;
  // Returns the manifest to commit, if that was the last part. It stays busy until EndCommit.
  std::optional<pb::Manifest> Accept(int64_t task, const pb::Part& part);
  void EndCommit(bool is_committed);

  // Gives up the checkpoint under way, if there is one and it still lacks a part.
  void Abandon();
  // The tables are those of the last checkpoint again.
  void Rewind();

 private:
  std::optional<pb::Manifest> next_;
  std::map<int64_t, const Seat*> awaited_;  // By task.
  bool changes_lost_ = false;               // A cut took them, and was given up.
};

}  // namespace oarlock
