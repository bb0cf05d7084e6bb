#include <arrow/type_traits.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>

#include <array>
#include <cstring>
#include <new>

#include "base/version.h"
#include "data/formats/folder_columns.h"
#include "data/formats/limits.h"
#include "data/formats/parquet/arrow/column_cursor.h"
#include "data/formats/parquet/arrow/stored_file.h"
#include "data/formats/parquet/module.h"

namespace oarlock {
namespace {

using parquet::arrow::SchemaField;

// What a file and its sources share.
struct OpenFile {
  std::string path;
  std::shared_ptr<StoredFile> bytes;
  std::unique_ptr<parquet::ParquetFileReader> reader;
  parquet::arrow::SchemaManifest schema;

  Status Failure(const std::string& place, const std::exception& error) const {
    OARLOCK_TRY(bytes->failure());
    if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
      return Error(StatusCode::kResourceExhausted, "out of memory in ", path, ", at ", place);
    }
    return Mistake(path, " is cut or corrupt Parquet, at ", place, ": ", Escape(error.what()));
  }
};

struct ReadColumn {
  std::string name;
  std::unique_ptr<ColumnCursor> cursor;
};

class Rows final : public RecordSource {
 public:
  Rows(std::shared_ptr<OpenFile> file, std::vector<ReadColumn> columns)
      : file_(std::move(file)), columns_(std::move(columns)) {}

  StatusOr<std::optional<Record>> Next() override {
    if (unread_.empty()) {
      OARLOCK_TRY(Refill());
    }
    if (unread_.empty()) return std::nullopt;
    const std::string_view text = unread_.front().bytes();
    unread_ = unread_.subspan(1);
    return Record{text, ++rows_given_};
  }

  // Only before the first row is read.
  Status SkipTo(int64_t row) {
    const parquet::FileMetaData& footer = *file_->reader->metadata();
    for (; rows_given_ < row && groups_started_ < footer.num_row_groups(); ++groups_started_) {
      const int64_t rows = footer.RowGroup(groups_started_)->num_rows();
      if (rows_given_ + rows > row) break;
      rows_given_ += rows;
    }
    while (rows_given_ < std::min(row, footer.num_rows())) {
      OARLOCK_ASSIGN(const std::optional<Record> record, Next());
      if (!record) break;
    }
    return OkStatus();
  }

 private:
  // Rows are made a column at a time, in batches that stay in the processor's cache.
  static constexpr size_t kBatchRows = 64;
  static constexpr size_t kBatchBytes = size_t{1} << 20;

  Status Refill() {
    OARLOCK_TRY(failure_);
    try {
      ReadBatch();
    } catch (const PackedRow::TooLong& error) {
      failure_ = Mistake(file_->path, " has a row of more than ", kMaxRecordBytes >> 20,
                         " MiB, at ", Place(error.row - batch_.data()));
    } catch (const std::exception& error) {
      // Values are decoded a little ahead, so the damage is at this row or soon after it.
      failure_ = file_->Failure(Place(0), error);
    }
    return failure_;
  }

  void ReadBatch() {
    while (rows_left_ == 0) {
      if (!StartGroup()) return;
    }
    const std::span rows(batch_.data(), std::min<size_t>(batch_rows_, rows_left_));
    for (PackedRow& row : rows) row.Clear();
    EachColumn([&](ColumnCursor& cursor) { cursor.AddCells(rows); });
    rows_left_ -= std::ssize(rows);
    if (rows_left_ == 0) EachColumn([](ColumnCursor& cursor) { cursor.Finish(); });
    size_t longest = 1;
    for (const PackedRow& row : rows) longest = std::max(longest, row.size());
    batch_rows_ = std::clamp<size_t>(kBatchBytes / longest, 1, kBatchRows);
    unread_ = rows;
  }

  bool StartGroup() {
    if (groups_started_ == file_->reader->metadata()->num_row_groups()) return false;
    const auto group = file_->reader->RowGroup(groups_started_++);
    rows_left_ = group->metadata()->num_rows();
    // Some writers give an empty group no pages, and offsets that point nowhere.
    if (rows_left_ > 0) EachColumn([&](ColumnCursor& cursor) { cursor.Start(*group); });
    return true;
  }

  template <typename Action>
  void EachColumn(const Action& action) {
    for (ReadColumn& column : columns_) {
      current_ = &column;
      action(*column.cursor);
    }
    current_ = nullptr;
  }

  std::string Place(int64_t row_in_batch) const {
    return Cat("row ", WithCommas(rows_given_ + row_in_batch + 1), " (row group ", groups_started_,
               current_ != nullptr ? ", column " + Quote(current_->name) : "", ")");
  }

  std::shared_ptr<OpenFile> file_;
  std::vector<ReadColumn> columns_;
  const ReadColumn* current_ = nullptr;
  int groups_started_ = 0;
  int64_t rows_left_ = 0;  // In the group.
  int64_t rows_given_ = 0;
  std::array<PackedRow, kBatchRows> batch_;
  size_t batch_rows_ = 1;
  std::span<const PackedRow> unread_;
  Status failure_;
};

class ArrowFile final : public ParquetFile {
 public:
  explicit ArrowFile(std::shared_ptr<OpenFile> file) : file_(std::move(file)) {
    for (const SchemaField& field : file_->schema.schema_fields) Add(field, field.field->name());
    for (FolderColumn& folder : FolderColumnsOf(file_->path)) Add(std::move(folder));
  }

  const std::vector<ParquetColumn>& columns() const override { return columns_; }
  int64_t rows() const override { return file_->reader->metadata()->num_rows(); }

  StatusOr<std::unique_ptr<RecordSource>> ReadFrom(const std::vector<int>& columns,
                                                   int64_t first_row) override try {
    std::vector<ReadColumn> read;
    for (const int position : columns) {
      if (position < 0 || position >= std::ssize(columns_) ||
          !columns_[position].unreadable.empty()) {
        return Mistake(file_->path, " has changed: its columns are no longer the same");
      }
      read.push_back({columns_[position].name, Cursor(places_[position])});
    }
    auto rows = std::make_unique<Rows>(file_, std::move(read));
    OARLOCK_TRY(rows->SkipTo(first_row));
    return rows;
  } catch (const std::exception& error) {
    return file_->Failure("its footer", error);
  }

 private:
  struct Place {
    const SchemaField* values = nullptr;  // Null for a folder's column.
    const SchemaField* keys = nullptr;    // Of a map or a vector.
    std::string folder_value;
  };

  // Null unless `leaf` is one whose type has a text.
  std::unique_ptr<ColumnCursor> Cursor(const SchemaField& leaf) const {
    if (!leaf.is_leaf()) return nullptr;
    return ColumnCursor::Of(leaf, *file_->schema.descr->Column(leaf.column_index));
  }

  std::unique_ptr<ColumnCursor> Cursor(const Place& place) const {
    if (place.values == nullptr) return ColumnCursor::Repeating(place.folder_value);
    if (place.keys == nullptr) return Cursor(*place.values);
    return ColumnCursor::Entries(Cursor(*place.keys), Cursor(*place.values));
  }

  // False unless both are leaves that can be read.
  bool AddMap(const std::string& name, const SchemaField& keys, const SchemaField& values) {
    if (Cursor(keys) == nullptr || Cursor(values) == nullptr) return false;
    columns_.push_back({.name = name, .is_list = true});
    places_.push_back({&values, &keys});
    return true;
  }

  // A vector of Spark ML is a struct of its type, its size, and two lists.
  void AddIfVector(const SchemaField& field, const std::string& name) {
    constexpr std::array<std::string_view, 4> kNames = {"type", "size", "indices", "values"};
    const auto name_of = [](const SchemaField& child) -> const auto& {
      return child.field->name();
    };
    const auto is_list = [](const SchemaField& child) {
      return child.field->type()->id() == arrow::Type::LIST;
    };
    const std::vector<SchemaField>& parts = field.children;
    if (std::ranges::equal(parts, kNames, {}, name_of) && is_list(parts[2]) && is_list(parts[3]))
      AddMap(name, parts[2].children.at(0), parts[3].children.at(0));
  }

  // `list` is the one that the field is in, if any. So a list of structs gives a list for each
  // field.
  void Add(const SchemaField& field, const std::string& name, const SchemaField* list = nullptr) {
    const arrow::Type::type type = field.field->type()->id();
    if (type == arrow::Type::MAP && list == nullptr) {
      const std::vector<SchemaField>& entry = field.children.at(0).children;
      if (AddMap(name, entry.at(0), entry.at(1))) return;
    }
    if (type == arrow::Type::STRUCT) {
      if (list == nullptr) AddIfVector(field, name);
      for (const SchemaField& child : field.children) {
        Add(child, name + "." + child.field->name(), list);
      }
    } else if (type == arrow::Type::LIST && list == nullptr) {
      Add(field.children.at(0), name, &field);
    } else {
      columns_.push_back({.name = name,
                          .is_list = list != nullptr,
                          .is_number = arrow::is_numeric(type) || arrow::is_decimal(type)});
      places_.push_back({&field});
      if (Cursor(field) == nullptr) {
        columns_.back().unreadable = Escape((list ? *list : field).field->type()->ToString());
      }
    }
  }

  void Add(FolderColumn folder) {
    const std::string name = FoldCase(folder.name);
    const auto has_name = [&](const ParquetColumn& own) { return FoldCase(own.name) == name; };
    if (std::ranges::any_of(columns_, has_name)) return;
    columns_.push_back({.name = std::move(folder.name)});
    places_.push_back({.folder_value = std::move(folder.value)});
  }

  std::shared_ptr<OpenFile> file_;
  std::vector<ParquetColumn> columns_;
  std::vector<Place> places_;
};

parquet::ReaderProperties ReaderProperties() {
  parquet::ReaderProperties properties(arrow::system_memory_pool());
  // Otherwise a column's whole part of a row group is read at once.
  properties.enable_buffered_stream();
  properties.set_page_checksum_verification(true);
  return properties;
}

void CheckRowCounts(const parquet::FileMetaData& footer) {
  int64_t left = footer.num_rows();
  for (int i = 0; i < footer.num_row_groups() && left >= 0; ++i) {
    const int64_t rows = footer.RowGroup(i)->num_rows();
    left = rows < 0 ? -1 : left - rows;
  }
  if (left != 0) {
    throw parquet::ParquetException("The row groups do not have the file's ", footer.num_rows(),
                                    " rows");
  }
}

StatusOr<std::unique_ptr<ParquetFile>> ReadFooter(const std::shared_ptr<OpenFile>& file) try {
  file->reader = parquet::ParquetFileReader::Open(file->bytes, ReaderProperties());
  const parquet::FileMetaData& footer = *file->reader->metadata();
  if (std::cmp_greater(footer.num_columns(), kMostColumns)) {
    return Mistake(file->path, " has more than ", Count(kMostColumns, "column"));
  }
  CheckRowCounts(footer);
  // Without the writer's own Arrow schema, dictionaries and all kinds of list and string are plain.
  parquet::ArrowReaderProperties properties;
  properties.set_arrow_extensions_enabled(false);
  PARQUET_THROW_NOT_OK(
      parquet::arrow::SchemaManifest::Make(footer.schema(), nullptr, properties, &file->schema));
  return std::make_unique<ArrowFile>(file);
} catch (const std::exception& error) {
  return file->Failure("its footer", error);
}

StatusOr<std::unique_ptr<ParquetFile>> Open(Storage& storage, const std::string& path) {
  OARLOCK_ASSIGN(const FileInfo info, storage.Stat(path));
  OARLOCK_ASSIGN(std::unique_ptr<FileReader> reader, storage.Open(path));
  const auto file = std::make_shared<OpenFile>();
  file->path = path;
  file->bytes = std::make_shared<StoredFile>(std::move(reader), info.bytes);
  return ReadFooter(file);
}

}  // namespace
}  // namespace oarlock

oarlock::ParquetOpener OarlockParquetModule(const char* version) {
  return std::strcmp(version, oarlock::kVersion) == 0 ? oarlock::Open : nullptr;
}
