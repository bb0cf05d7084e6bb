#include "checkpoint/tables.h"

#include <algorithm>

#include "framework/placement.h"
#include "table/partition.h"

namespace oarlock {
namespace {

Status LoadSection(PartReader& reader, const pb::Section& section, Tables& tables) {
  const auto table = std::ranges::find(tables, section.variable(), &Table::name);
  if (table == tables.end() ||
      std::cmp_not_equal(section.record_bytes(), (*table)->record_bytes())) {
    return Error(StatusCode::kDataLoss, "the checkpoint's rows of ", Quote(section.variable()),
                 " do not fit its program");
  }
  return reader.Read(section, [&](std::string_view records) { return (*table)->Import(records); });
}

}  // namespace

StatusOr<Tables> LoadTables(Storage& storage, const std::string& checkpoint_dir,
                            const pb::Manifest& manifest, int owner, int owners) {
  const pb::Job& job = manifest.job();
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(manifest.model().main()));
  OARLOCK_ASSIGN(const Optimizer optimizer, Optimizer::Create(job.optimizer().sparse()));
  Tables tables;
  for (const TablePlacement& table : placement.tables) {
    tables.push_back(std::make_unique<Table>(table.name, table.width, optimizer, job.train().seed(),
                                             job.model().init_stddev()));
  }
  const auto is_mine = [&](const pb::Section& section) {
    return OwnerOf(section.partition(), owners) == owner;
  };
  for (const pb::Part& part : manifest.parts()) {
    if (std::ranges::none_of(part.tables(), is_mine)) continue;
    OARLOCK_ASSIGN(PartReader reader, PartReader::Open(storage, checkpoint_dir, part));
    for (const pb::Section& section : part.tables()) {
      OARLOCK_TRY(is_mine(section) ? LoadSection(reader, section, tables) : OkStatus());
    }
  }
  return tables;
}

StatusOr<pb::Part> SaveTables(Storage& storage, const std::string& checkpoint_dir,
                              const std::string& part_name, const Tables& tables) {
  OARLOCK_ASSIGN(PartWriter writer, PartWriter::Create(storage, checkpoint_dir, part_name));
  for (const auto& table : tables) {
    for (int partition = 0; partition < kPartitions; ++partition) {
      writer.BeginPartition(table->name(), partition);
      table->ForEachRecord(
          partition, [&](std::string_view record) { writer.Add(record, RowRecord::kHeaderBytes); });
    }
  }
  return writer.Finish();
}

}  // namespace oarlock
