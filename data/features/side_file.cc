#include "data/features/side_file.h"

#include <algorithm>
#include <utility>

#include "data/features/bad_rows.h"
#include "data/features/key_encoder.h"
#include "data/features/side_packer.h"
#include "data/files/files.h"
#include "data/formats/columns.h"
#include "data/formats/csv/sniffer.h"
#include "data/formats/folder_columns.h"
#include "data/formats/format_table.h"
#include "data/formats/sample.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr int64_t kSampledRows = 10'000;

// The file as a job would read it whose features are the columns.
StatusOr<Layout> LayoutOf(Storage& storage, const pb::DataConfig& data, const pb::Join& join,
                          const std::string& path, std::vector<SideColumn>& uses, int& key_cell) {
  pb::DataConfig recipe;
  recipe.set_format(DefaultFormat().traits().name);
  recipe.set_encoding(data.encoding());
  if (data.has_decimal()) recipe.set_decimal(data.decimal());
  if (data.has_date_order()) recipe.set_date_order(data.date_order());
  if (join.has_delimiter()) recipe.set_delimiter(join.delimiter());
  *recipe.mutable_columns() = join.columns();
  for (const SideColumn& use : uses)
    use.as_number ? recipe.add_dense()->set_name(use.name)
                  : recipe.add_sparse()->set_name(use.name);
  recipe.add_sparse()->set_name(join.file_key());
  StatusOr<Layout> found = FindLayout(storage, path, recipe, Labels::kIgnored);
  // Where the job has no decimal mark, the table's own holds.
  if (!data.has_decimal() && (!found.ok() || found->decimal == Decimal::kEither)) {
    recipe.set_key_version(1);
    found = FindLayout(storage, path, recipe, Labels::kIgnored);
  }
  OARLOCK_ASSIGN(Layout layout, std::move(found));
  if (layout.positions.empty()) return layout;
  const CellsByName cells = CellsOfWanted(recipe, layout);
  for (SideColumn& use : uses) use.cell = cells.at(use.name);
  key_cell = cells.at(join.file_key());
  return layout;
}

// Returns why the row has no key that can be used, or nothing.
std::string ReadKey(Values values, KeyEncoder& keys, std::string_view& key) {
  if (values.size() > 1) return "the row has several keys";
  const std::string_view value = values.empty() ? "" : Trim(values[0]);
  if (IsRoundedId(value)) return Cat("the key ", Quote(value), kRoundedId);
  const std::optional<std::string_view> text = keys.Canonical(value);
  key = text.value_or("");
  return text ? "" : Cat("the key ", Quote(value), " is not text");
}

// Gathers the rows of a table's files.
class TableBuilder {
 public:
  TableBuilder(const pb::DataConfig* data, const pb::Join* join) : data_(*data), join_(*join) {}

  // `path` must outlive the builder.
  Status AddFile(Storage& storage, const std::string& path) {
    std::vector<SideColumn> uses = SideColumnsOf(data_, join_);
    int key_cell = 0;
    OARLOCK_ASSIGN(const Layout layout, LayoutOf(storage, data_, join_, path, uses, key_cell));
    if (layout.positions.empty()) return OkStatus();
    OARLOCK_ASSIGN(const auto source, OpenRecords(storage, path, layout));
    const std::unique_ptr<CellReader> reader = layout.format->NewCellReader(layout);
    KeyEncoder keys(data_, layout);
    SidePacker packer(layout, std::move(uses));
    const size_t before = rows_.size();
    for (Cells cells;;) {
      OARLOCK_ASSIGN(const std::optional<Record> record, source->Next());
      if (!record) break;
      std::string_view key;
      std::string reason = reader->Read(record->text, cells, CellReader::NoRow);
      if (reason.empty()) reason = ReadKey(cells.values(key_cell), keys, key);
      if (!reason.empty()) return Mistake(path, ":", record->line, ": ", reason);
      if (key.empty()) continue;
      OARLOCK_TRY(AddRow(key, packer.Pack(cells, record->line), path, record->line));
    }
    if (packer.unread() == 0) return OkStatus();
    warnings_.push_back(Cat("in ", Escape(path), ", ", Count(packer.unread(), "value"),
                            " will count as missing. One is on line ", packer.example()));
    OARLOCK_ASSIGN(const BadRowLimit limit, BadRowLimit::Parse(data_.max_bad_rows()));
    return limit.Check(path, static_cast<int64_t>(rows_.size() - before), packer.unread(),
                       packer.example());
  }

  // The order of the files' rows leaves no trace.
  StatusOr<BuiltSideTable> Finish() && {
    if (rows_.empty())
      return Mistake(join_.file(), " has no row with a key in ", Quote(join_.file_key()));
    std::vector<std::string_view> sorted;
    sorted.reserve(rows_.size());
    for (const auto& [key, row] : rows_) sorted.push_back(BytesOf(row));
    std::ranges::sort(sorted);
    std::string bytes;
    bytes.reserve(bytes_.size());
    for (const std::string_view row : sorted) bytes += row;
    std::string().swap(bytes_);
    return BuiltSideTable{SideTable::Of(bytes), std::move(warnings_)};
  }

 private:
  struct Row {
    uint32_t offset;  // In `bytes_`.
    uint32_t size;
    const std::string* path;
    int64_t line;
  };

  std::string_view BytesOf(const Row& row) const {
    return std::string_view(bytes_).substr(row.offset, row.size);
  }

  Status AddRow(std::string_view key, std::string_view cells, const std::string& path,
                int64_t line) {
    const size_t offset = bytes_.size();
    SideTable::AppendRow(key, cells, bytes_);
    if (bytes_.size() > SideTable::kMostBytes) {
      return Mistake(join_.file(), " has more than ", SideTable::kMostBytes >> 30,
                     " GiB in the columns ",
                     "that the job takes, which is the limit for a side table");
    }
    const Row row = {static_cast<uint32_t>(offset), static_cast<uint32_t>(bytes_.size() - offset),
                     &path, line};
    const auto [found, is_new] = rows_.try_emplace(Hash64(key), row);
    const Row& first = found->second;
    if (BytesOf(first) != BytesOf(row)) {
      return Mistake(path, ":", line, ": the key ", Quote(key), " is also on line ", first.line,
                     first.path == &path ? "" : " of " + *first.path,
                     ", with other values. Keep one row for each key");
    }
    if (!is_new) bytes_.resize(offset);
    return OkStatus();
  }

  const pb::DataConfig& data_;
  const pb::Join& join_;
  absl::flat_hash_map<uint64_t, Row> rows_;  // By the hashes of their keys.
  std::string bytes_;
  std::vector<std::string> warnings_;
};

StatusOr<BuiltSideTable> Build(Storage& storage, const pb::DataConfig& data, const pb::Join& join) {
  OARLOCK_ASSIGN(const std::vector<std::string> files, FileFinder(&storage).Expand(join.file()));
  TableBuilder builder(&data, &join);
  for (const std::string& path : files) OARLOCK_TRY(builder.AddFile(storage, path));
  return std::move(builder).Finish();
}

}  // namespace

StatusOr<std::vector<std::string>> ColumnsOfSideFile(Storage& storage, const pb::Join& join) {
  std::vector<std::string> names(join.columns().begin(), join.columns().end());
  if (!names.empty()) return names;
  OARLOCK_ASSIGN(const std::vector<std::string> files, FileFinder(&storage).Expand(join.file()));
  // Spark leaves empty files among the others.
  auto path = files.begin();
  Sample sample;
  for (;; ++path) {
    OARLOCK_ASSIGN(sample, SampleFile(storage, *path, "", kSampledRows));
    if (!sample.rows.empty() || path + 1 == files.end()) break;
  }
  names = sample.names;
  // Neither an unusual delimiter nor a header of few words need have been guessed.
  if (sample.format != nullptr && sample.format->traits().IsTable()) {
    OARLOCK_ASSIGN(FileStart file, FileStart::Open(storage, *path));
    TableHints hints{.wanted = {join.file_key()}};
    if (join.has_delimiter()) hints.delimiters = {Delimiter(join.delimiter())};
    OARLOCK_ASSIGN(Schema schema, SniffSchema(file, hints));
    names = std::move(schema.names);
  }
  for (FolderColumn& folder : FolderColumnsOf(*path)) names.push_back(std::move(folder.name));
  for (std::string& name : names) name = NameKey(name);
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

StatusOr<BuiltSideTable> BuildSideTable(Storage& storage, const pb::DataConfig& data,
                                        const pb::Join& join) {
  StatusOr<BuiltSideTable> built = Build(storage, data, join);
  OARLOCK_TRY(Annotate(built.status(), "data.join, " + Quote(join.name())));
  return built;
}

}  // namespace oarlock
