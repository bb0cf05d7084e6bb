#include "checkpoint/stored_rows.h"

#include <algorithm>
#include <ranges>

#include <absl/container/flat_hash_set.h>

#include "checkpoint/tables.h"
#include "kernels/registry.h"

namespace oarlock {

StatusOr<StoredRows> StoredRows::Open(Storage& storage, const std::string& checkpoint_dir,
                                      const pb::Manifest& manifest, const TabletSet& tablets) {
  StoredRows rows;
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(manifest.model().main()));
  OARLOCK_ASSIGN(const Tables tables, MakeTables(manifest.job(), placement));
  for (const RecordSet* set : RecordSetsOf(tables)) rows.layouts_[set->name()] = set->layout();
  const auto is_wanted = [&](const pb::Section& section) { return IsAmong(section, tablets); };
  for (const pb::Part& part : std::views::reverse(manifest.parts())) {
    if (std::ranges::none_of(part.tables(), is_wanted)) continue;
    OARLOCK_ASSIGN(PartReader reader, PartReader::Open(storage, checkpoint_dir, part));
    for (const pb::Section& section : part.tables() | std::views::filter(is_wanted)) {
      const auto layout = rows.layouts_.find(section.variable());
      if (layout == rows.layouts_.end() ||
          std::cmp_not_equal(section.record_bytes(), layout->second.record_bytes())) {
        return DamagedPart(reader.path(), "has rows that do not fit its program");
      }
      rows.sources_[section.variable()][section.tablet()].push_back(
          {rows.readers_.size(), &section});
    }
    rows.readers_.push_back(std::move(reader));
  }
  return rows;
}

std::span<const StoredRows::Source> StoredRows::SourcesOf(const std::string& name,
                                                          int tablet) const {
  const auto table = sources_.find(name);
  if (table == sources_.end() || !table->second.contains(tablet)) return {};
  return table->second.at(tablet);
}

int64_t StoredRows::Count(const std::string& name, int tablet) const {
  int64_t count = 0;
  for (const Source& source : SourcesOf(name, tablet))
    count += source.section->records() - source.section->replaced_records();
  return count;
}

int64_t StoredRows::Count(const std::string& name) const {
  int64_t count = 0;
  for (int tablet = 0; tablet < kTablets; ++tablet) count += Count(name, tablet);
  return count;
}

Status StoredRows::ForEach(const std::string& name, Visitor visit) {
  for (int tablet = 0; tablet < kTablets; ++tablet) {
    OARLOCK_TRY(ForEach(name, tablet, visit));
  }
  return OkStatus();
}

Status StoredRows::ForEach(const std::string& name, int tablet, Visitor visit) {
  const std::span<const Source> sources = SourcesOf(name, tablet);
  absl::flat_hash_set<uint64_t> settled;
  for (const Source& source : sources) {
    const bool is_earliest = &source == &sources.back();
    const size_t size = source.section->record_bytes();
    PartReader& reader = readers_[source.reader];
    const auto visit_latest = [&](std::string_view records) -> Status {
      for (size_t offset = 0; offset < records.size(); offset += size) {
        const uint64_t key = RowRecord::Key(&records[offset]);
        const bool is_latest = is_earliest ? !settled.contains(key) : settled.insert(key).second;
        OARLOCK_TRY(is_latest ? visit(&records[offset]) : OkStatus());
      }
      return OkStatus();
    };
    OARLOCK_TRY(reader.Read(*source.section, visit_latest));
    OARLOCK_ASSIGN(const std::vector<uint64_t> removed, reader.ReadRemoved(*source.section));
    settled.insert(removed.begin(), removed.end());
  }
  return OkStatus();
}

}  // namespace oarlock
