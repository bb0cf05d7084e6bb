#include "master/recovery.h"

#include <algorithm>

namespace oarlock {

Recovery::Plan Recovery::NextStep(bool has_checkpoint) const {
  if (is_in_view_) return Plan::kNone;
  if (!has_tables() || !has_checkpoint) return Plan::kFromCheckpoint;
  if (!trainers_hold_state_ || handover_) return Plan::kKeepTables;
  return donor_ ? Plan::kHandOver : Plan::kPollTrainers;
}

void Recovery::LeaveView() {
  is_in_view_ = false;
  donor_.reset();
}

bool Recovery::NoteDamage(const pb::Manifest& checkpoint, const std::string& part) {
  if (std::ranges::count(checkpoint.parts(), part, &pb::Part::name) == 0) return false;
  damaged_parts_.insert(part);
  LoseTables();
  return true;
}

void Recovery::NoteHeld(Seat& trainer, const pb::Term& term, const pb::Progress& progress) {
  if (term.generation() != term_.generation() || term.view() != tables_view_) return;
  if (!donor_ || progress.step() < donor_->progress.step()) donor_ = {&trainer, progress};
}

void Recovery::EndPoll() {
  if (!donor_) LoseTables();
}

void Recovery::BeginView(bool keeps_tables) {
  term_.set_view(term_.view() + 1);
  donor_.reset();
  if (keeps_tables) return;
  LoseTables();
  handover_.reset();
}

void Recovery::EnterView() {
  is_in_view_ = true;
  tables_view_ = term_.view();
  handover_.reset();
  handover_name_.clear();
}

}  // namespace oarlock
