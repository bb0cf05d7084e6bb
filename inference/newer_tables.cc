#include "inference/newer_tables.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_join.h>

#include "data/features/side_file.h"
#include "data/formats/cells.h"
#include "data/formats/numbers.h"

namespace oarlock {
namespace {

// The share of the rows that have a value, for each column.
std::vector<double> FilledShares(const SideTable& table, int columns) {
  std::vector<double> shares(columns);
  Cells cells;
  table.ForEach([&](std::string_view /*key*/, std::string_view row) {
    if (!packed::Unpack(row, cells) || std::cmp_not_equal(cells.size(), columns)) return;
    for (int i = 0; i < columns; ++i) {
      const bool is_filled =
          cells.count(i) > 0 &&
          ParseNumber(cells.value(i, 0), Decimal::kUnknown).kind != Number::kMissing;
      shares[i] += is_filled ? 1.0 / static_cast<double>(table.rows()) : 0;
    }
  });
  return shares;
}

// Rows would find nothing in a table that spells its keys another way, or has lost a column.
Status CheckIsAlike(const SideTable& old, const SideTable& newer, const pb::Join& join,
                    const ExportOptions& options) {
  const std::vector<double> before = FilledShares(old, join.take_size());
  const std::vector<double> now = FilledShares(newer, join.take_size());
  for (int i = 0; i < join.take_size(); ++i) {
    if (before[i] > 0.05 && 50 * now[i] < before[i])
      return Mistake("--join: ", join.file(), " has hardly any values in ", Quote(join.take(i)));
  }
  size_t kept = 0;
  old.ForEach([&](std::string_view key, std::string_view) { kept += newer.Find(key) ? 1 : 0; });
  const std::string text = Cat("--join: ", join.file(), " has ",
                               kept == 0 ? "none" : Cat("only ", 100 * kept / old.rows(), "%"),
                               " of the keys of the table that the model was trained with");
  if (kept == 0) return Mistake(text);
  if (2 * kept < old.rows()) options.warn(text);
  return OkStatus();
}

}  // namespace

Status ReplaceSideTables(Storage& storage, const ExportOptions& options, StoredModel& model) {
  pb::DataConfig& recipe = *model.origin->mutable_recipe();
  SideTables tables = *model.side_tables;
  for (const auto& [name, file] : options.side_files) {
    auto& joins = *recipe.mutable_join();
    const auto join = std::ranges::find(joins, name, &pb::Join::name);
    if (join == joins.end()) {
      if (joins.empty()) return Mistake("--join: the model has no side table");
      const auto add = [](std::string* text, const pb::Join& each) { *text += Quote(each.name()); };
      return Mistake("--join: the model has no side table ", Quote(name), ", but has ",
                     absl::StrJoin(joins, ", ", add));
    }
    pb::Join newer = *join;
    newer.set_file(file);
    OARLOCK_ASSIGN(const BuiltSideTable built, BuildSideTable(storage, recipe, newer));
    OARLOCK_TRY(CheckIsAlike(*tables[join - joins.begin()], *built.table, newer, options));
    std::ranges::for_each(built.warnings, options.warn);
    join->set_digest(built.table->digest());
    tables[join - joins.begin()] = built.table;
  }
  model.side_tables = std::make_shared<SideTables>(std::move(tables));
  return OkStatus();
}

}  // namespace oarlock
