#include "master/saver.h"

#include <algorithm>

namespace oarlock {

int64_t Saver::CutStep(const pb::Manifest& last) const {
  if (next_) return next_->progress().step();
  return last.parts().empty() ? -1 : last.progress().step();
}

// A new base is due when an increment would save little, or when a restore would read more than
// twice the table.
int Saver::NextLayer(const pb::Manifest& last, int64_t rows, int64_t changed_rows) const {
  constexpr int kMostIncrements = 16;
  int layer = 1;
  int64_t rows_in_increments = changed_rows;
  for (const pb::Part& part : last.parts()) {
    layer = std::max(layer, part.layer() + 1);
    if (part.layer() == 0) continue;
    for (const pb::Section& section : part.tables())
      rows_in_increments += section.sightings() ? 0 : section.records();
  }
  const bool base_is_due = last.parts().empty() || changes_lost_ || layer > kMostIncrements ||
                           2 * changed_rows >= rows || rows_in_increments > rows;
  return base_is_due ? 0 : layer;
}

void Saver::Begin(const pb::Manifest& last, pb::Manifest live, int layer) {
  live.clear_parts();
  *live.mutable_damaged_manifests() = last.damaged_manifests();
  for (const pb::Part& part : last.parts()) {
    if (layer == 0 || part.tables().empty()) continue;
    // Dense parameters are always written whole.
    (*live.add_parts() = part).clear_dense();
  }
  next_ = std::move(live);
}

bool Saver::Awaits(const Seat* writer) const {
  return std::ranges::any_of(awaited_, [&](const auto& entry) { return entry.second == writer; });
}

bool Saver::AwaitsALeaver() const {
  return std::ranges::any_of(awaited_, [](const auto& entry) {
    return entry.second->role == pb::TRAINER && !entry.second->wanted;
  });
}

std::optional<pb::Manifest> Saver::Accept(int64_t task, const pb::Part& part) {
  if (!next_ || awaited_.erase(task) == 0) return std::nullopt;
  *next_->add_parts() = part;
  if (!awaited_.empty()) return std::nullopt;
  std::ranges::sort(*next_->mutable_parts(), {},
                    [](const pb::Part& each) { return std::pair(each.layer(), each.name()); });
  return next_;
}

void Saver::EndCommit(bool is_committed) {
  next_.reset();
  changes_lost_ = !is_committed;
}

void Saver::Abandon() {
  if (awaited_.empty()) return;
  awaited_.clear();
  EndCommit(/*is_committed=*/false);
}

void Saver::Rewind() {
  Abandon();
  changes_lost_ = false;
}

}  // namespace oarlock
