#pragma once

#include <optional>
#include <set>
#include <string>

#include "master/roster.h"

namespace oarlock {

// What the members still hold, and so how the next view starts. Not thread-safe.
//
// A view that keeps the pservers' tables goes on from the earliest step that a trainer holds. Every
// pserver can come to that step: it has applied any step that a trainer has, and can take back the
// one step that it may be ahead.
class Recovery {
 public:
  enum class Plan : uint8_t {
    kNone,            // The members are in a view.
    kPollTrainers,    // Ask which dense state each holds.
    kHandOver,        // Have the donor write its dense state for the others.
    kKeepTables,      // Load a view that goes on with what the members hold.
    kFromCheckpoint,  // Load a view from the baseline.
  };

  // The trainer whose dense state the next view takes.
  struct Donor {
    Seat* seat;
    pb::Progress progress;
  };

  Recovery(int64_t generation, bool trainers_hold_state)
      : trainers_hold_state_(trainers_hold_state) {
    term_.set_generation(generation);
  }

  // Before the first checkpoint, nothing that members hold is worth keeping.
  Plan NextStep(bool has_checkpoint) const;

  // Of the last view that was begun.
  const pb::Term& term() const { return term_; }
  bool is_in_view() const { return is_in_view_; }
  // Whether the pservers hold the whole of some view's tables.
  bool has_tables() const { return tables_view_.has_value(); }
  // Whether the job could go on without a lost trainer, and lose no step.
  bool can_spare_a_trainer() const { return has_tables() && !trainers_hold_state_; }
  const std::optional<Donor>& donor() const { return donor_; }
  // From the end of a handover until a view has loaded it.
  const std::optional<pb::Part>& handover() const { return handover_; }
  // The part of a handover from its start on, which pruning must spare.
  const std::string& handover_name() const { return handover_name_; }
  const std::set<std::string>& damaged_parts() const { return damaged_parts_; }

  // The members must load a new view before they train on.
  void LeaveView();
  void LoseTables() { tables_view_.reset(); }
  // Returns whether `checkpoint` needs that part. If so, the job must open an earlier one.
  bool NoteDamage(const pb::Manifest& checkpoint, const std::string& part);

  // A trainer holds the dense state of `term` after `progress`.
  void NoteHeld(Seat& trainer, const pb::Term& term, const pb::Progress& progress);
  // All have answered. Tables are of no use without dense state of their view.
  void EndPoll();
  void BeginHandover(std::string name) { handover_name_ = std::move(name); }
  void EndHandover(const pb::Part& part) { handover_ = part; }

  void BeginView(bool keeps_tables);
  // Every member has loaded it.
  void EnterView();

 private:
  bool trainers_hold_state_;
  pb::Term term_;
  bool is_in_view_ = false;
  std::optional<int64_t> tables_view_;
  std::optional<Donor> donor_;
  std::optional<pb::Part> handover_;
  std::string handover_name_;
  std::set<std::string> damaged_parts_;
};

}  // namespace oarlock
