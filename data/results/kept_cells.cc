#include "data/results/kept_cells.h"

#include <algorithm>
#include <set>
#include <utility>

#include "data/formats/columns.h"
#include "proto/features.h"

namespace oarlock {
namespace {

// By NameKey: the `split` of the first feature that reads the column, if people can read that.
absl::flat_hash_map<std::string, std::string> JoinersOf(const pb::DataConfig& data) {
  absl::flat_hash_map<std::string, std::string> joiners;
  for (const InputColumn& column : InputColumns(data)) {
    if (*column.split() >= ' ') joiners.emplace(NameKey(*column.name), column.split());
  }
  return joiners;
}

}  // namespace

StatusOr<KeptLayout> FindKeptLayout(Storage& storage, const std::string& path,
                                    const pb::DataConfig& data, Labels labels,
                                    const std::vector<std::string>& kept) {
  OARLOCK_ASSIGN(const Layout own, FindLayout(storage, path, data, labels));
  if (kept.empty() || own.positions.empty()) return KeptLayout{own};
  // They are found as features would be.
  pb::DataConfig wider = data;
  const std::string last_name = data.sparse().empty() ? "" : data.sparse().rbegin()->name();
  const auto read_too = [&](const std::string& column) {
    pb::SparseColumn& feature = *wider.add_sparse();
    feature.set_name(last_name);  // The list must stay sorted.
    feature.set_column(column);
    feature.set_split(" ");  // A list has no say in the file's decimal mark.
  };
  std::ranges::for_each(kept, read_too);
  for (const std::string& column : kept) {
    if (std::ranges::count(WantedColumns(wider, labels), column) == 0)
      return Mistake("the column ", Quote(column),
                     " is a side table's; only the rows' own columns can be kept or make slices");
  }
  KeptLayout found;
  OARLOCK_ASSIGN(found.layout, FindLayout(storage, path, wider, labels));
  const CellsByName cells = CellsOfWanted(wider, found.layout);
  std::vector<int>& positions = found.layout.positions = {};
  for (const std::string& name : WantedColumns(data, own.labels))
    positions.push_back(cells.at(name));
  for (const std::string& name : kept) found.cells.push_back(cells.at(name));
  found.layout.date_order = own.date_order;
  // Cells that are found by name move when more are wanted, and the others must not.
  const bool is_read_alike = found.layout.format == own.format &&
                             found.layout.offset == own.offset &&
                             (!own.names.empty() || positions == own.positions);
  if (is_read_alike) return found;
  return Mistake("the header of ", path, " lacks ",
                 kept.size() == 1 ? "column " + Quote(kept[0]) : "one of the columns to keep");
}

Status CheckKeptNames(Storage& storage, const std::vector<std::string>& paths,
                      const pb::DataConfig& data, const std::vector<std::string>& kept) {
  constexpr int64_t kMostRows = 100'000;
  constexpr size_t kMostSpellings = 100'000;
  std::set<std::string> names(data.columns().begin(), data.columns().end());
  for (const std::string& name : WantedColumns(data, Labels::kRequired))
    names.insert(NameKey(name));
  const auto is_missing = [&](const std::string& name) { return !names.contains(NameKey(name)); };
  auto missing = std::ranges::find_if(kept, is_missing);
  std::set<std::string, std::less<>> spellings;
  const auto note = [&](std::string_view name, std::string_view /*value*/) {
    if (spellings.contains(name) || spellings.size() == kMostSpellings) return;
    spellings.emplace(name);
    names.insert(NameKey(name));
    missing = std::find_if(missing, kept.end(), is_missing);
  };
  int64_t rows = 0;
  for (const std::string& path : paths) {
    if (missing == kept.end() || rows == kMostRows) break;
    OARLOCK_ASSIGN(const Layout layout, FindLayout(storage, path, data, Labels::kIgnored));
    const std::unique_ptr<PairParser> parser = layout.format->NewPairParser();
    if (parser == nullptr) return OkStatus();
    OARLOCK_ASSIGN(const auto source, OpenRecords(storage, path, layout));
    for (; missing != kept.end() && rows < kMostRows; ++rows) {
      OARLOCK_ASSIGN(const std::optional<Record> record, source->Next());
      if (!record) break;
      parser->Parse(record->text, note);
    }
  }
  if (missing == kept.end() || rows == 0) return OkStatus();
  return Mistake("the files have, in their first ", Count(rows, "row"), ", ",
                 Message(PositionOf(*missing, {names.begin(), names.end()}).status()));
}

KeptCells::KeptCells(const pb::DataConfig& data, const KeptLayout& layout,
                     const std::vector<std::string>& kept)
    : kept_(layout.cells),
      keeps_bytes_(EncodingOf(data.encoding()).value_or(Encoding::kBytes) == Encoding::kBytes),
      has_types_(layout.layout.format->traits().has_types),
      reader_(layout.layout.format->NewCellReader(layout.layout)) {
  auto joiners = JoinersOf(data);
  for (const std::string& name : kept)
    joiners_.push_back(joiners.try_emplace(NameKey(name), "|").first->second);
}

void KeptCells::Append(std::string_view record, std::span<std::vector<std::string>> columns) {
  reader_->Read(record, cells_, CellReader::NoRow);
  for (size_t i = 0; i < columns.size(); ++i) {
    std::string& text = columns[i].emplace_back();
    if (i >= kept_.size() || std::cmp_greater_equal(kept_[i], cells_.size())) continue;
    for (size_t k = 0; k < cells_.count(kept_[i]); ++k) {
      const std::string_view value = cells_.value(kept_[i], k);
      if (k > 0) text += joiners_[i];
      // The values of a binary format, and those of a bad row, may be any bytes.
      keeps_bytes_ || IsAscii(value) ? text += value : text += AsUtf8(value);
    }
    if (has_types_) std::ranges::replace(text, kMapMark, ':');
  }
}

}  // namespace oarlock
