#include "master/saver.h"

#include <algorithm>

#include "base/hash.h"

namespace oarlock {
namespace {

uint64_t HashOfPartitions(const pb::Manifest& manifest) {
  uint64_t hash = 0;
  for (const pb::DataPartition& partition : manifest.data_partitions()) {
    // One with no step yet is begun again by the next run.
    if (partition.first_step() == manifest.progress().step()) break;
    hash = Hash64(partition.entry(), hash);
    for (const pb::TrainedFile& file : partition.files()) hash = Hash64(Cat(file.stamp()), hash);
  }
  return hash;
}

}  // namespace

int64_t Saver::cut_step() const {
  if (next_) return next_->progress().step();
  return committed_.parts().empty() ? -1 : committed_.progress().step();
}

StatusOr<std::vector<std::string>> Saver::Open() {
  OARLOCK_ASSIGN(CheckpointStore::Usable usable, store_.LatestUsable(damaged_parts_));
  if (usable.manifest) Take(*std::move(usable.manifest));
  return usable.damage;
}

void Saver::Take(pb::Manifest manifest) {
  stored_verdicts_ = manifest.verdicts().SerializeAsString();
  stored_interventions_ = manifest.interventions_size();
  stored_partitions_ = HashOfPartitions(manifest);
  committed_ = std::move(manifest);
}

bool Saver::MarkDamaged(const std::string& part) {
  if (std::ranges::count(committed_.parts(), part, &pb::Part::name) == 0) return false;
  damaged_parts_.insert(part);
  return true;
}

// A new base is due when an increment would save little, or when a restore would read more than
// twice the table.
int Saver::NextLayer(int64_t rows, int64_t changed_rows) const {
  constexpr int kMostIncrements = 16;
  int layer = 1;
  int64_t rows_in_increments = changed_rows;
  for (const pb::Part& part : committed_.parts()) {
    layer = std::max(layer, part.layer() + 1);
    if (part.layer() == 0) continue;
    for (const pb::Section& section : part.tables())
      rows_in_increments += section.sightings() ? 0 : section.records();
  }
  const bool base_is_due = committed_.parts().empty() || changes_lost_ || layer > kMostIncrements ||
                           2 * changed_rows >= rows || rows_in_increments > rows;
  return base_is_due ? 0 : layer;
}

void Saver::Begin(pb::Manifest manifest, int layer) {
  manifest.clear_parts();
  *manifest.mutable_damaged_manifests() = committed_.damaged_manifests();
  for (const pb::Part& part : committed_.parts()) {
    if (layer == 0 || part.tables().empty()) continue;
    // Dense parameters are always written whole.
    (*manifest.add_parts() = part).clear_dense();
  }
  next_ = std::move(manifest);
}

bool Saver::Awaits(const Seat* writer) const {
  return std::ranges::any_of(awaited_, [&](const auto& entry) { return entry.second == writer; });
}

bool Saver::Accept(int64_t task, const pb::Part& part) {
  if (!next_ || awaited_.erase(task) == 0) return false;
  *next_->add_parts() = part;
  return awaited_.empty();
}

Status Saver::Commit(int keep, const std::string& spared_part) {
  pb::Manifest manifest = std::exchange(next_, std::nullopt).value_or(pb::Manifest());
  std::ranges::sort(*manifest.mutable_parts(), {},
                    [](const pb::Part& part) { return std::pair(part.layer(), part.name()); });
  OARLOCK_TRY(store_.Commit(manifest, keep, spared_part));
  Take(std::move(manifest));
  changes_lost_ = false;
  return OkStatus();
}

Status Saver::Amend(const pb::Verdicts& verdicts) {
  if (verdicts.SerializeAsString() == stored_verdicts_ &&
      committed_.interventions_size() == stored_interventions_ &&
      HashOfPartitions(committed_) == stored_partitions_) {
    return OkStatus();
  }
  pb::Manifest manifest = committed_;
  *manifest.mutable_verdicts() = verdicts;
  // One more stays, as two are now of one step.
  OARLOCK_TRY(store_.Commit(manifest, manifest.job().checkpoint().keep() + 1));
  Take(std::move(manifest));
  return OkStatus();
}

void Saver::Abandon() {
  changes_lost_ |= busy();
  next_.reset();
  awaited_.clear();
}

void Saver::Rewind() {
  Abandon();
  changes_lost_ = false;
}

}  // namespace oarlock
