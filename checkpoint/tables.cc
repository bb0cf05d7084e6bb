#include "checkpoint/tables.h"

#include <algorithm>

#include "checkpoint/store.h"
#include "models/conventions.h"
#include "proto/features.h"
#include "table/partition.h"

namespace oarlock {
namespace {

Status LoadSection(PartReader& reader, const pb::Section& section, int layer, Tables& tables) {
  const auto table = std::ranges::find(tables, section.variable(), &Table::name);
  if (table == tables.end() ||
      std::cmp_not_equal(section.record_bytes(), (*table)->record_bytes())) {
    return Error(StatusCode::kDataLoss, "the checkpoint's rows of ", Quote(section.variable()),
                 " do not fit its program");
  }
  Tally replaced;
  OARLOCK_TRY(reader.Read(section, [&](std::string_view records) {
    return layer == 0 ? (*table)->Import(records) : (*table)->Overlay(records, replaced);
  }));
  if (replaced ==
      Tally{section.replaced_records(), section.replaced_low(), section.replaced_high()}) {
    return OkStatus();
  }
  return DamagedPart(reader.path(), "does not fit the parts before it");
}

const pb::OptimizerConfig& OptimizerOf(const pb::Job& job, const pb::SparseColumn& owner) {
  return owner.has_optimizer() ? owner.optimizer() : job.optimizer().sparse();
}

// A feature whose settings hold for all the table's rows.
StatusOr<pb::SparseColumn> OwnerOfTable(const pb::Job& job, const TablePlacement& table) {
  std::optional<pb::SparseColumn> first;
  for (const std::string& feed : table.key_feeds) {
    const int feature = FindSparse(job.data(), FoldCase(feed).erase(0, SparseFeed("").size()));
    if (feature < 0) continue;
    const pb::SparseColumn& owner = OwnerOfRows(job.data(), job.data().sparse(feature));
    if (!first) first = owner;
    if (owner.frozen() != first->frozen() || OptimizerOf(job, owner).SerializeAsString() !=
                                                 OptimizerOf(job, *first).SerializeAsString()) {
      return Mistake(Quote(first->name()), " and ", Quote(owner.name()), " are both in table ",
                     Quote(table.name), ", so they must agree on optimizer and frozen");
    }
  }
  return first.value_or(pb::SparseColumn());
}

}  // namespace

StatusOr<Tables> MakeTables(const pb::Job& job, const Placement& placement) {
  Tables tables;
  for (const TablePlacement& table : placement.tables) {
    OARLOCK_ASSIGN(const pb::SparseColumn owner, OwnerOfTable(job, table));
    OARLOCK_ASSIGN(const Optimizer optimizer, Optimizer::Create(OptimizerOf(job, owner)));
    tables.push_back(std::make_unique<Table>(table.name, table.width, optimizer, job.train().seed(),
                                             job.model().init_stddev()));
    if (owner.frozen()) tables.back()->Freeze();
  }
  return tables;
}

StatusOr<Tables> LoadTables(Storage& storage, const std::string& checkpoint_dir,
                            const pb::Manifest& manifest, int owner, int owners) {
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(manifest.model().main()));
  OARLOCK_ASSIGN(Tables tables, MakeTables(manifest.job(), placement));
  for (const auto& table : tables) table->SetSteps(LifetimeSteps(manifest));
  const auto is_mine = [&](const pb::Section& section) {
    return OwnerOf(section.partition(), owners) == owner;
  };
  for (const pb::Part& part : manifest.parts()) {
    if (!part.tables().empty() && std::ranges::none_of(part.tables(), is_mine)) continue;
    OARLOCK_ASSIGN(PartReader reader, PartReader::Open(storage, checkpoint_dir, part));
    for (const pb::Section& section : part.tables()) {
      OARLOCK_TRY(is_mine(section) ? LoadSection(reader, section, part.layer(), tables)
                                   : OkStatus());
    }
  }
  return tables;
}

}  // namespace oarlock
