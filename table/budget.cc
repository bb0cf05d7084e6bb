#include "table/budget.h"

#include <algorithm>

namespace oarlock {

int64_t Budget::BytesOf(const RowLayout& layout) {
  // The index takes 13 to 16 bytes a row. The rest is for what a checkpoint needs.
  constexpr int64_t kBesideRecord = 20;
  return static_cast<int64_t>(layout.record_bytes()) + kBesideRecord;
}

Budget::Bytes Budget::Measure(const Tables& tables, int tablet) {
  Bytes bytes;
  for (const auto& table : tables) {
    (table->frozen() ? bytes.frozen : bytes.rows) +=
        table->rows().size(tablet) * BytesOf(table->layout());
    if (const RecordSet* seen = table->sightings())
      bytes.sightings += seen->size(tablet) * BytesOf(seen->layout());
  }
  return bytes;
}

bool Budget::IsOver(const Bytes& bytes) const {
  return bytes.frozen + bytes.rows + bytes.sightings > tablet_bytes_;
}

// Frozen rows must not crowd out all that the job has learned.
bool Budget::CanEvict(const Bytes& bytes) const {
  return evicts_ && bytes.frozen <= tablet_bytes_ - tablet_bytes_ / 8;
}

bool Budget::IsFull(const Tables& tables) const {
  if (!has_limit()) return false;
  for (int tablet = 0; tablet < kTablets; ++tablet) {
    const Bytes bytes = Measure(tables, tablet);
    if (IsOver(bytes) && !CanEvict(bytes)) return true;
  }
  return false;
}

void Budget::Enforce(const Tables& tables, ThreadPool& pool) const {
  if (!evicts_) return;
  struct Eviction {
    int tablet;
    Bytes bytes;
    std::vector<Victim> sightings;
    std::vector<Victim> rows;
  };
  std::vector<Eviction> evictions;
  for (int tablet = 0; tablet < kTablets; ++tablet) {
    const Bytes bytes = Measure(tables, tablet);
    if (IsOver(bytes) && CanEvict(bytes)) evictions.push_back({tablet, bytes});
  }
  if (evictions.empty()) return;
  std::vector<RecordSet*> rows;
  std::vector<RecordSet*> sightings;
  for (const auto& table : tables) {
    if (!table->frozen()) rows.push_back(&table->rows());
    sightings.push_back(table->sightings());
  }
  const int64_t steps = tables[0]->steps();
  const auto choose = [&](Eviction& own) {
    // Finding the victims takes a pass over the tablet, so a sixteenth goes at once.
    const int64_t room = tablet_bytes_ - own.bytes.frozen;
    int64_t excess = own.bytes.rows + own.bytes.sightings - (room - room / 16);
    // Sightings have had fewer steps than any row. Without a part of their own, no key would ever
    // be admitted to a full table.
    excess -= Choose(sightings, own.tablet, steps, std::min(excess, own.bytes.sightings - room / 4),
                     own.sightings);
    Choose(rows, own.tablet, steps, excess, own.rows);
  };
  const auto remove = [](std::span<RecordSet* const> sets, int tablet,
                         std::span<const Victim> victims) {
    if (victims.empty()) return;
    for (const Victim& victim : victims) sets[victim.set]->Remove(victim.key);
    for (RecordSet* set : sets) set->Fit(tablet);
  };
  // One tablet for each thread at a time, as a lowered budget has victims in all of them.
  while (!evictions.empty()) {
    const std::span some =
        std::span(evictions).last(std::min<size_t>(evictions.size(), pool.threads()));
    pool.Run(static_cast<int>(some.size()), [&](int task, int) { choose(some[task]); });
    for (const Eviction& eviction : some) {
      remove(sightings, eviction.tablet, eviction.sightings);
      remove(rows, eviction.tablet, eviction.rows);
    }
    evictions.resize(evictions.size() - some.size());
  }
}

int64_t Budget::Choose(std::span<RecordSet* const> sets, int tablet, int64_t steps, int64_t bytes,
                       std::vector<Victim>& victims) {
  if (bytes <= 0) return 0;
  std::vector<Victim> all;
  int64_t least_bytes = INT64_MAX;
  for (uint32_t set = 0; set < sets.size(); ++set) {
    const RowLayout& layout = sets[set]->layout();
    least_bytes = std::min(least_bytes, BytesOf(layout));
    sets[set]->ForEach(tablet, [&](const char* record) {
      const RowUse use = layout.Use(record);
      all.push_back(
          {uint64_t{use.steps} << 32 | ~use.IdleSteps(steps), RowRecord::Key(record), set});
    });
  }
  const auto end = all.begin() + std::min(bytes / least_bytes + 1, std::ssize(all));
  std::nth_element(all.begin(), end, all.end());
  std::sort(all.begin(), end);
  int64_t freed = 0;
  for (auto victim = all.begin(); victim != end && freed < bytes; ++victim) {
    victims.push_back(*victim);
    freed += BytesOf(sets[victim->set]->layout());
  }
  return freed;
}

}  // namespace oarlock
