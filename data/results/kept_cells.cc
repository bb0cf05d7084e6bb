#include "data/results/kept_cells.h"

#include <set>

#include "proto/features.h"

namespace oarlock {
namespace {

// The `split` of a feature that reads the column, if people can read that.
std::string JoinerOf(const pb::DataConfig& data, const std::string& name) {
  for (const InputColumn& column : InputColumns(data)) {
    if (NameKey(*column.name) == NameKey(name) && *column.split() >= ' ') return column.split();
  }
  return "|";
}

bool NamesItsColumns(const Layout& layout) {
  return layout.syntax != Syntax::kDelimited && layout.syntax != Syntax::kParquet;
}

}  // namespace

StatusOr<KeptLayout> FindKeptLayout(Storage& storage, const std::string& path,
                                    const pb::DataConfig& data, Labels labels,
                                    const std::vector<std::string>& kept) {
  OARLOCK_ASSIGN(const Layout own, FindLayout(storage, path, data, labels));
  if (kept.empty() || own.positions.empty()) return KeptLayout{own};
  // They are found as features would be, which come after the data's own.
  pb::DataConfig wider = data;
  for (const std::string& name : kept) wider.add_sparse()->set_column(name);
  KeptLayout found;
  OARLOCK_ASSIGN(found.layout, FindLayout(storage, path, wider, labels));
  const auto is_feature = [](const InputColumn& column) {
    return column.dense != nullptr || column.sparse != nullptr;
  };
  std::vector<int>& positions = found.layout.positions;
  const auto first = positions.begin() + std::ranges::count_if(InputColumns(data), is_feature);
  found.cells.assign(first, first + std::ssize(kept));
  positions.erase(first, first + std::ssize(kept));
  const bool is_read_alike = found.layout.syntax == own.syntax &&
                             found.layout.offset == own.offset &&
                             (own.syntax != Syntax::kDelimited || positions == own.positions);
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
    if (!NamesItsColumns(layout)) return OkStatus();
    OARLOCK_ASSIGN(const auto source, OpenRecords(storage, path, layout));
    const std::unique_ptr<PairParser> parser = PairParser::Create(layout.syntax);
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
    : layout_(layout),
      encoding_(EncodingOf(data.encoding()).value_or(Encoding::kBytes)),
      splitter_(layout.layout.dialect),
      unquoted_({.delimiter = layout.layout.dialect.delimiter, .quoting = false}) {
  for (const std::string& name : kept) joiners_.push_back(JoinerOf(data, name));
  if (NamesItsColumns(layout.layout)) named_.emplace(layout.layout);
}

void KeptCells::Append(std::string_view record, std::span<std::vector<std::string>> columns) {
  texts_.assign(columns.size(), {});
  if (layout_.layout.syntax == Syntax::kDelimited) {
    CopyDelimited(record);
  } else if (named_ && !named_->Gather(record, cells_).empty()) {
    CopyPairsBeforeFault(record);
  } else if (named_ || (packed::Unpack(record, cells_) && cells_.size() == layout_.layout.cells)) {
    CopyCells();
  }
  for (size_t i = 0; i < columns.size(); ++i) columns[i].push_back(std::move(texts_[i]));
}

void KeptCells::CopyDelimited(std::string_view record) {
  const CellSplitter* row = &splitter_;
  if (!splitter_.Split(record)) {
    unquoted_.Split(record);
    row = &unquoted_;
  }
  for (size_t i = 0; i < layout_.cells.size(); ++i) {
    const size_t cell = layout_.cells[i];
    if (cell < row->size()) AddValue(i, (*row)[cell], /*is_first=*/true);
  }
}

void KeptCells::CopyCells() {
  for (size_t i = 0; i < layout_.cells.size(); ++i) {
    const std::span values = cells_.values(layout_.cells[i]);
    for (size_t k = 0; k < values.size(); ++k) AddValue(i, values[k], k == 0);
  }
}

void KeptCells::CopyPairsBeforeFault(std::string_view record) {
  const auto copy = [&](std::string_view name, std::string_view value) {
    const std::string key = NameKey(name);
    for (size_t i = 0; i < layout_.cells.size(); ++i) {
      if (layout_.layout.names[layout_.cells[i]] == key) AddValue(i, value, texts_[i].empty());
    }
  };
  PairParser::Create(layout_.layout.syntax)->Parse(record, copy);
}

void KeptCells::AddValue(size_t column, std::string_view value, bool is_first) {
  const bool is_latin1 = encoding_ == Encoding::kLatin1 && layout_.layout.is_text_file;
  if (encoding_ != Encoding::kBytes && !IsAscii(value) && (is_latin1 || !IsUtf8(value))) {
    FromLatin1(value, scratch_);
    value = scratch_;
  }
  if (!is_first) texts_[column] += joiners_[column];
  texts_[column] += value;
}

}  // namespace oarlock
