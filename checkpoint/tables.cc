#include "checkpoint/tables.h"

#include <algorithm>
#include <map>

#include <absl/strings/numbers.h>

#include "checkpoint/store.h"
#include "data/features/keys.h"
#include "kernels/registry.h"
#include "models/conventions.h"
#include "proto/features.h"
#include "table/tablet.h"

namespace oarlock {
namespace {

Status LoadSection(PartReader& reader, const pb::Section& section, int layer,
                   const std::vector<RecordSet*>& sets) {
  const auto found = std::ranges::find(sets, section.variable(), &RecordSet::name);
  if (found == sets.end() || section.tablet() < 0 || section.tablet() >= kTablets ||
      std::cmp_not_equal(section.record_bytes(), (*found)->record_bytes())) {
    return Error(StatusCode::kDataLoss, "the checkpoint's rows of ", Quote(section.variable()),
                 " do not fit its program");
  }
  RecordSet& set = **found;
  Tally replaced;
  OARLOCK_ASSIGN(const std::vector<uint64_t> removed, reader.ReadRemoved(section));
  set.Strike(removed, replaced);
  const int64_t kept_and_replaced = section.replaced_records() - replaced.records;
  set.Fit(section.tablet(), std::max<int64_t>(section.records() - kept_and_replaced, 0));
  OARLOCK_TRY(reader.Read(section, [&](std::string_view records) {
    return layer == 0 ? set.Import(records) : set.Overlay(records, replaced);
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

RowPolicy PolicyOf(const pb::TablesConfig& config) {
  RowPolicy policy{.tracks_use = config.track_use()};
  if (config.precision() == pb::ROW_PRECISION_FP16) policy.format = WeightFormat::kFp16;
  if (config.precision() == pb::ROW_PRECISION_BF16) policy.format = WeightFormat::kBf16;
  if (!policy.tracks_use) return policy;
  policy.admit_after = config.admit_after();
  policy.max_idle_steps = config.max_idle_steps();
  return policy;
}

}  // namespace

StatusOr<int64_t> BudgetBytes(const pb::TablesConfig& config) {
  static const std::map<std::string, double> units = {
      {"", 1},        {"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},
      {"tb", 1e12},   {"ki", 0x1p10},  {"kib", 0x1p10}, {"mi", 0x1p20},  {"mib", 0x1p20},
      {"gi", 0x1p30}, {"gib", 0x1p30}, {"ti", 0x1p40},  {"tib", 0x1p40}, {"k", 1e3},
      {"m", 1e6},     {"g", 1e9},      {"t", 1e12}};
  const std::string& text = config.memory();
  const size_t digits = text.find_last_of("0123456789") + 1;
  const auto unit = units.find(FoldCase(Trim(std::string_view(text).substr(digits))));
  double number = 0;
  if (unit == units.end() || !absl::SimpleAtod(text.substr(0, digits), &number) ||
      number * unit->second < 1 || number * unit->second > 1e18) {
    return Mistake("tables.memory must be a size such as 500MB or 8GiB, not ", Quote(text));
  }
  return static_cast<int64_t>(number * unit->second);
}

StatusOr<Budget> MakeBudget(const pb::TablesConfig& config, const Tables& tables) {
  if (!config.has_memory()) return Budget();
  OARLOCK_ASSIGN(const int64_t bytes, BudgetBytes(config));
  // Twice that, as eviction and sightings take their parts.
  int64_t least = 0;
  for (const auto& table : tables) least += 2 * kTablets * Budget::BytesOf(table->layout());
  if (bytes >= least) return Budget(bytes, Evicts(config) && config.track_use());
  return Mistake("tables.memory is ", Count(bytes, "byte"), ", and this model needs at least ",
                 WithCommas(least), ": two rows in each of ", Count(kTablets, "partition"));
}

StatusOr<Tables> MakeTables(const pb::Job& job, const Placement& placement) {
  Tables tables;
  for (const TablePlacement& table : placement.tables) {
    OARLOCK_ASSIGN(const pb::SparseColumn owner, OwnerOfTable(job, table));
    OARLOCK_ASSIGN(const Optimizer optimizer, Optimizer::Create(OptimizerOf(job, owner)));
    tables.push_back(std::make_unique<Table>(table.name, table.width, optimizer, job.train().seed(),
                                             job.model().init_stddev(), PolicyOf(job.tables())));
    if (owner.frozen()) tables.back()->Freeze();
  }
  return tables;
}

StatusOr<Tables> LoadTables(Storage& storage, const std::string& checkpoint_dir,
                            const pb::Manifest& manifest, const TabletSet& tablets) {
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(manifest.model().main()));
  OARLOCK_ASSIGN(Tables tables, MakeTables(manifest.job(), placement));
  for (const auto& table : tables) table->SetSteps(LifetimeSteps(manifest));
  const std::vector<RecordSet*> sets = RecordSetsOf(tables);
  const auto is_mine = [&](const pb::Section& section) { return IsAmong(section, tablets); };
  for (const pb::Part& part : manifest.parts()) {
    if (!part.tables().empty() && std::ranges::none_of(part.tables(), is_mine)) continue;
    OARLOCK_ASSIGN(PartReader reader, PartReader::Open(storage, checkpoint_dir, part));
    for (const pb::Section& section : part.tables()) {
      OARLOCK_TRY(is_mine(section) ? LoadSection(reader, section, part.layer(), sets) : OkStatus());
    }
  }
  return tables;
}

}  // namespace oarlock
