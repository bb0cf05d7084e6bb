#include "checkpoint/sorted_rows.h"

#include <algorithm>
#include <bit>

#include "checkpoint/store.h"
#include "checkpoint/tables.h"
#include "proto/features.h"
#include "table/partition.h"
#include "table/row_record.h"

namespace oarlock {

StatusOr<SortedRows> SortedRows::Open(Storage& storage, const std::string& checkpoint_dir,
                                      const pb::Manifest& manifest) {
  SortedRows rows;
  rows.steps_ = LifetimeSteps(manifest);
  if (JobVersion(manifest.job()) > 0) {
    OARLOCK_ASSIGN(const Placement placement, PlanPlacement(manifest.model().main()));
    OARLOCK_ASSIGN(const Tables tables, MakeTables(manifest.job(), placement));
    for (const auto& table : tables)
      rows.decays_[table->name()] = RowDecay(table->optimizer().decay());
  }
  for (const pb::Part& part : manifest.parts()) {
    if (part.tables().empty()) continue;
    OARLOCK_ASSIGN(PartReader reader, PartReader::Open(storage, checkpoint_dir, part));
    for (const pb::Section& section : part.tables()) {
      rows.tables_[section.variable()][section.partition()].push_back(
          {rows.readers_.size(), &section});
    }
    rows.readers_.push_back(std::move(reader));
  }
  return rows;
}

int64_t SortedRows::Count(const std::string& table) const {
  if (!tables_.contains(table)) return 0;
  int64_t rows = 0;
  for (const auto& [number, sources] : tables_.at(table)) {
    for (const Source& source : sources)
      rows += source.section->records() - source.section->replaced_records();
  }
  return rows;
}

Status SortedRows::ForEach(const std::string& table, size_t width, size_t buffer_bytes,
                           Visitor visit) {
  for (const auto& [number, sources] : tables_[table]) {
    size_t bytes = 0;
    for (const Source& source : sources) {
      bytes += source.section->records() * (width * sizeof(float) + 3 * sizeof(uint64_t));
    }
    const int bits = std::bit_width(bytes / buffer_bytes);
    for (uint64_t slice = 0; slice >> bits == 0; ++slice) {
      OARLOCK_TRY(VisitSlice(sources, decays_[table], width, bits, slice, visit));
    }
  }
  return OkStatus();
}

Status SortedRows::VisitSlice(const Partition& sources, RowDecay decay, size_t width, int bits,
                              uint64_t slice, Visitor visit) {
  struct Entry {
    uint64_t mixed;
    size_t place;
    uint64_t key;
  };
  std::vector<Entry> entries;
  std::vector<float> weights;
  for (const auto [reader, section] : sources) {
    const size_t record_bytes = section->record_bytes();
    if (record_bytes < RowRecord::kHeaderBytes + width * sizeof(float)) {
      return DamagedPart(readers_[reader].path(), "its rows do not fit the program");
    }
    OARLOCK_TRY(readers_[reader].Read(*section, [&](std::string_view records) {
      for (; !records.empty(); records.remove_prefix(record_bytes)) {
        const char* record = records.data();
        const uint64_t key = RowRecord::Key(record);
        if (bits > 0 && Mix64(key) << kPartitionBits >> (64 - bits) != slice) continue;
        entries.push_back({Mix64(key), weights.size(), key});
        const float* values = RowRecord::Values(record);
        const float factor = decay.Factor(record + record_bytes, steps_);
        for (size_t i = 0; i < width; ++i) weights.push_back(values[i] * factor);
      }
      return OkStatus();
    }));
  }
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(entry.mixed, entry.place); });
  for (size_t i = 0; i < entries.size(); ++i) {
    const bool is_replaced = i + 1 < entries.size() && entries[i + 1].key == entries[i].key;
    OARLOCK_TRY(is_replaced ? OkStatus() : visit(entries[i].key, &weights[entries[i].place]));
  }
  return OkStatus();
}

}  // namespace oarlock
