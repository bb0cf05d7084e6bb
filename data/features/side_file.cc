#include "data/features/side_file.h"

#include <algorithm>
#include <utility>

#include "base/any_storage.h"
#include "data/features/bad_rows.h"
#include "data/features/key_encoder.h"
#include "data/formats/columns.h"
#include "data/formats/csv/sniffer.h"
#include "data/formats/format_table.h"
#include "data/formats/number_text.h"
#include "data/formats/sample.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr int64_t kSampledRows = 10'000;

// How the job reads one of the table's columns.
struct Use {
  std::string name;
  int cell = 0;
  bool as_number = false;
  bool as_time = false;
  std::vector<std::string> missing;
};

std::vector<Use> UsesOf(const pb::DataConfig& data, const pb::Join& join) {
  const std::vector<InputColumn> columns = ReadColumns(data);
  std::vector<Use> uses;
  for (const std::string& name : join.take()) {
    Use& use = uses.emplace_back(Use{name});
    for (const InputColumn& column : columns) {
      if (*column.name != join.prefix() + name) continue;
      use.as_number |= column.is_number() && *column.split() == '\0';
      use.as_time |= column.is_time;
      use.missing.insert(use.missing.end(), column.missing().begin(), column.missing().end());
    }
  }
  return uses;
}

// The file as a job would read it whose features are the columns.
StatusOr<Layout> LayoutOf(Storage& storage, const pb::DataConfig& data, const pb::Join& join,
                          std::vector<Use>& uses, int& key_cell) {
  pb::DataConfig recipe;
  recipe.set_format(DefaultFormat().traits().name);
  recipe.set_encoding(data.encoding());
  // Where the job has no decimal mark, the table's own holds, as under that version.
  data.has_decimal() ? recipe.set_decimal(data.decimal()) : recipe.set_key_version(1);
  if (data.has_date_order()) recipe.set_date_order(data.date_order());
  if (join.has_delimiter()) recipe.set_delimiter(join.delimiter());
  *recipe.mutable_columns() = join.columns();
  for (const Use& use : uses)
    use.as_number ? recipe.add_dense()->set_name(use.name)
                  : recipe.add_sparse()->set_name(use.name);
  recipe.add_sparse()->set_name(join.file_key());
  OARLOCK_ASSIGN(Layout layout, FindLayout(storage, join.file(), recipe, Labels::kIgnored));
  if (layout.positions.empty()) return Mistake(join.file(), " holds no rows");
  const CellsByName cells = CellsOfWanted(recipe, layout);
  for (Use& use : uses) use.cell = cells.at(use.name);
  key_cell = cells.at(join.file_key());
  return layout;
}

// Packs a file's rows, with numbers and times in a spelling that needs no locale.
class RowPacker {
 public:
  RowPacker(const Layout& layout, std::vector<Use> uses)
      : layout_(layout), uses_(std::move(uses)) {}

  // The row lasts until the next call.
  std::string_view Pack(const Cells& cells, int64_t line) {
    row_.clear();
    for (const Use& use : uses_) {
      const Values values = cells.values(use.cell);
      if (values.size() != 1) {
        Write(0, [&](char* out) { return packed::WriteListHeader(out, values.size()); });
      }
      for (const std::string_view value : values) {
        const std::string text = Plain(use, Trim(value), line);
        Write(text.size(), [&](char* out) { return packed::WriteValue(out, text); });
      }
    }
    return row_;
  }

  int64_t unread() const { return unread_; }
  // "LINE: reason" for the first of those.
  const std::string& example() const { return example_; }

 private:
  template <typename Writer>
  void Write(size_t bytes, Writer write) {
    const size_t before = row_.size();
    row_.resize(before + packed::kMostHeaderBytes + bytes);
    row_.resize(write(row_.data() + before) - row_.data());
  }

  std::string Plain(const Use& use, std::string_view value, int64_t line) {
    if (!use.as_number && !use.as_time) return std::string(value);
    const Number number = ParseNumber(value, layout_.decimal);
    if (number.kind == Number::kMissing || std::ranges::count(use.missing, FoldCase(value)) > 0)
      return std::string(value);
    if (use.as_time) {
      const WrittenTime time = ParseTimeOrCount(value, layout_.date_order);
      if (time.kind == WrittenTime::kTime) return UtcText(time) + ZoneOf(time);
    } else if (number.kind == Number::kFinite || number.kind == Number::kInfinite) {
      // A category may read the column too, so the digits stay where they can.
      const bool is_plain = value.find_first_not_of("0123456789.-") == std::string_view::npos &&
                            ParseNumber(value, Decimal::kUnknown).value == number.value;
      NumberBuffer buffer;
      return std::string(is_plain ? value : NumberText(number.value, buffer));
    }
    if (unread_++ == 0) {
      example_ = Cat(line, ": ",
                     InColumn(use.name, Quote(value), " cannot be read as a ",
                              use.as_time ? "time" : "number"));
    }
    return "";
  }

  static std::string ZoneOf(const WrittenTime& time) {
    if (!time.offset_seconds) return "";
    return UtcText(time).find(' ') == std::string::npos ? " 00:00Z" : "Z";
  }

  const Layout& layout_;
  std::vector<Use> uses_;
  std::string row_;
  int64_t unread_ = 0;
  std::string example_;
};

// Returns why the row has no key that can be used, or nothing.
std::string ReadKey(Values values, KeyEncoder& keys, std::string_view& key) {
  if (values.size() > 1) return "the row has several keys";
  const std::string_view value = values.empty() ? "" : Trim(values[0]);
  if (IsRoundedId(value)) return Cat("the key ", Quote(value), kRoundedId);
  const std::optional<std::string_view> text = keys.Canonical(value);
  key = text.value_or("");
  return text ? "" : Cat("the key ", Quote(value), " is not text");
}

StatusOr<BuiltSideTable> Build(Storage& storage, const pb::DataConfig& data, const pb::Join& join) {
  const std::string& path = join.file();
  std::vector<Use> uses = UsesOf(data, join);
  int key_cell = 0;
  OARLOCK_ASSIGN(const Layout layout, LayoutOf(storage, data, join, uses, key_cell));
  OARLOCK_ASSIGN(const auto source, OpenRecords(storage, path, layout));
  const std::unique_ptr<CellReader> reader = layout.format->NewCellReader(layout);
  KeyEncoder keys(data, layout);
  RowPacker packer(layout, std::move(uses));
  struct Seen {
    uint64_t row;
    int64_t line;
  };
  absl::flat_hash_map<uint64_t, Seen> seen;  // By hashes.
  std::string rows;
  for (Cells cells;;) {
    OARLOCK_ASSIGN(const std::optional<Record> record, source->Next());
    if (!record) break;
    std::string_view key;
    std::string reason = reader->Read(record->text, cells, CellReader::NoRow);
    if (reason.empty()) reason = ReadKey(cells.values(key_cell), keys, key);
    if (!reason.empty()) return Mistake(path, ":", record->line, ": ", reason);
    if (key.empty()) continue;
    const std::string_view row = packer.Pack(cells, record->line);
    const auto [first, is_new] = seen.try_emplace(Hash64(key), Seen{Hash64(row), record->line});
    if (first->second.row != Hash64(row)) {
      return Mistake(path, ":", record->line, ": the key ", Quote(key), " is also on line ",
                     first->second.line, ", with other values. Keep one row for each key");
    }
    if (is_new) SideTable::AppendRow(key, row, rows);
    if (rows.size() > SideTable::kMostBytes) {
      return Mistake(path, " has more than ", SideTable::kMostBytes >> 30, " GiB in the columns ",
                     "that the job takes, which is the limit for a side table");
    }
  }
  if (seen.empty()) return Mistake(path, " has no row with a key in ", Quote(join.file_key()));
  OARLOCK_ASSIGN(const BadRowLimit limit, BadRowLimit::Parse(data.max_bad_rows()));
  OARLOCK_TRY(limit.Check(path, std::ssize(seen), packer.unread(), packer.example()));
  BuiltSideTable built{SideTable::Of(rows)};
  if (packer.unread() > 0) {
    built.warnings.push_back(Cat("in ", Escape(path), ", ", Count(packer.unread(), "value"),
                                 " will count as missing. One is on line ", packer.example()));
  }
  return built;
}

}  // namespace

StatusOr<std::vector<std::string>> ColumnsOfSideFile(Storage& storage, const pb::Join& join) {
  std::vector<std::string> names(join.columns().begin(), join.columns().end());
  if (!names.empty()) return names;
  if (const Status found = storage.Stat(join.file()).status(); !found.ok())
    return UnreadableFile(found);
  OARLOCK_ASSIGN(const Sample sample, SampleFile(storage, join.file(), "", kSampledRows));
  names = sample.names;
  // Neither an unusual delimiter nor a header of few words need have been guessed.
  if (sample.format != nullptr && sample.format->traits().IsTable()) {
    OARLOCK_ASSIGN(FileStart file, FileStart::Open(storage, join.file()));
    TableHints hints{.wanted = {join.file_key()}};
    if (join.has_delimiter()) hints.delimiters = {Delimiter(join.delimiter())};
    OARLOCK_ASSIGN(Schema schema, SniffSchema(file, hints));
    names = std::move(schema.names);
  }
  for (std::string& name : names) name = NameKey(name);
  return names;
}

StatusOr<BuiltSideTable> BuildSideTable(Storage& storage, const pb::DataConfig& data,
                                        const pb::Join& join) {
  StatusOr<BuiltSideTable> built = Build(storage, data, join);
  OARLOCK_TRY(Annotate(built.status(), "data.join, " + Quote(join.name())));
  return built;
}

}  // namespace oarlock
