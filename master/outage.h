#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "proto/checkpoint.pb.h"

namespace oarlock {

// Keeps the books on failures: who failed, how long training stood still, how much is replayed,
// and whether the job is getting anywhere. Not thread-safe.
class OutageBook {
 public:
  // Some trainer has come as far as `step`.
  void Reached(int64_t step) { reached_ = std::max(reached_, step); }

  // Training has stopped. A `suspect` only reported the failure, and is recorded if nobody else is.
  void Fault(pb::Role role, int index, bool suspect, double since_seconds) {
    since_seconds_ = std::min(since_seconds, since_seconds_.value_or(since_seconds));
    if (!suspect) {
      failed_.emplace(role, index);
    } else if (!suspect_) {
      suspect_.emplace(role, index);
    }
  }

  int64_t reached() const { return reached_; }
  bool open() const { return since_seconds_.has_value(); }

  // Counts a regrouping. True when one member has caused too many with no new step in between.
  bool Hopeless(pb::Role role, int index) {
    constexpr int kMostFruitless = 12;
    if (reached_ > furthest_) fruitless_.clear();
    furthest_ = std::max(furthest_, reached_);
    return ++fruitless_[{role, index}] > kMostFruitless;
  }

  // Training goes on from the manifest's step. Adds the outage to its recoveries.
  void Close(double now_seconds, pb::Manifest& manifest) {
    const int64_t step = manifest.progress().step();
    const int64_t reached = std::max(std::exchange(reached_, step), step);
    if (failed_.empty() && suspect_) failed_.insert(*suspect_);
    for (const auto& [role, index] : std::exchange(failed_, {})) {
      pb::Recovery& recovery = *manifest.add_recoveries();
      recovery.set_role(role);
      recovery.set_index(index);
      recovery.set_step(reached);
      recovery.set_replayed_steps(reached - step);
      recovery.set_stall_seconds(now_seconds - since_seconds_.value_or(now_seconds));
    }
    since_seconds_.reset();
    suspect_.reset();
  }

 private:
  std::optional<double> since_seconds_;
  std::set<std::pair<pb::Role, int>> failed_;
  std::optional<std::pair<pb::Role, int>> suspect_;
  int64_t reached_ = 0;
  int64_t furthest_ = 0;
  std::map<std::pair<pb::Role, int>, int> fruitless_;
};

}  // namespace oarlock
