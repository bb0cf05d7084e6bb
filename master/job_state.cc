#include "master/job_state.h"

#include "base/hash.h"
#include "master/drift.h"

namespace oarlock {
namespace {

// The drift warnings of a manifest need only the partitions that it keeps.
static_assert(Archive::kKeptEntries > kComparedPartitions);

uint64_t HashOfHistory(const pb::Manifest& manifest) {
  auto hash = static_cast<uint64_t>(manifest.interventions_size());
  for (const pb::DataPartition& partition : manifest.data_partitions()) {
    // One with no step yet is begun again by the next run.
    if (partition.first_step() == manifest.progress().step()) break;
    hash = Hash64(partition.entry(), hash);
    for (const pb::TrainedFile& file : partition.files()) hash = Hash64(Cat(file.stamp()), hash);
  }
  return hash;
}

}  // namespace

void JobState::Open(pb::Manifest committed, pb::Manifest baseline) {
  has_new_history_ = HashOfHistory(baseline) != HashOfHistory(committed);
  // A run that opens an earlier checkpoint keeps the record of its failures.
  if (live_.has_job()) *baseline.mutable_recoveries() = archive_.Restore(live_).recoveries();
  archive_ = Archive().Absorb(baseline);
  committed_ = std::move(committed);
  live_ = baseline_ = std::move(baseline);
}

int JobState::partition_count() const {
  return archive_.lists().data_partitions_size() + live_.data_partitions_size();
}

const pb::DataPartition& JobState::partition(int index) const {
  const auto& archived = archive_.lists().data_partitions();
  return index < archived.size() ? archived[index] : live_.data_partitions(index - archived.size());
}

void JobState::RollBack() {
  auto recoveries = std::move(*live_.mutable_recoveries());
  live_ = baseline_;
  *live_.mutable_recoveries() = std::move(recoveries);
}

void JobState::Rebase(pb::Manifest baseline) {
  has_new_history_ |= HashOfHistory(baseline) != HashOfHistory(baseline_);
  *baseline.mutable_recoveries() = live_.recoveries();
  archive_ = archive_.Absorb(baseline);
  live_ = baseline_ = std::move(baseline);
}

void JobState::SetSurvey(const pb::Survey& survey) {
  for (pb::Manifest* manifest : {&live_, &baseline_}) {
    *manifest->mutable_data_partitions()->rbegin()->mutable_survey() = survey;
    NoteDrift(*manifest);
  }
}

void JobState::OnCommitted(pb::Manifest manifest) {
  baseline_ = committed_ = std::move(manifest);
  has_new_history_ = false;
}

std::optional<pb::Manifest> JobState::Amendment(const pb::Verdicts& verdicts) const {
  const bool is_same = !has_new_history_ &&
                       std::ranges::equal(baseline_.side_parts(), committed_.side_parts()) &&
                       verdicts.SerializeAsString() == committed_.verdicts().SerializeAsString();
  if (!has_checkpoint() || is_same) return std::nullopt;
  pb::Manifest amendment = baseline_;
  *amendment.mutable_verdicts() = verdicts;
  return amendment;
}

void JobState::OnAmended(pb::Manifest amendment) {
  committed_ = std::move(amendment);
  has_new_history_ = false;
}

}  // namespace oarlock
