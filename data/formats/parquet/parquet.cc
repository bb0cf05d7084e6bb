#include "data/formats/parquet/parquet.h"

#include "data/formats/columns.h"
#include "data/formats/parquet/parquet_file.h"

namespace oarlock {
namespace {

class PackedReader final : public CellReader {
 public:
  explicit PackedReader(size_t cells) : cells_(cells) {}

  std::string Read(std::string_view record, Cells& cells, RowTest /*is_row*/) override {
    if (packed::Unpack(record, cells) && cells.size() == cells_) return {};
    cells.Clear();
    return "the row does not have the job's columns";
  }

 private:
  size_t cells_;
};

class Parquet final : public DataFormat {
 public:
  Parquet()
      : DataFormat({.name = "parquet",
                    .is_text = false,
                    .has_types = true,
                    .has_schema = true,
                    .file_ending = ".parquet"}) {}

  // The fifth byte tells it from text whose first column is called PAR1.
  bool HasMagic(std::string_view start) const override {
    return start.starts_with("PAR1") && (start.size() == 4 || start[4] < ' ') &&
           start.substr(4, 1).find_first_of("\t\r\n") != 0;
  }

  Status CheckCompressible(const std::string& path) const override {
    return Mistake(path, " is a Parquet file inside gzip or zstd; unpack it");
  }

  StatusOr<Layout> FindLayout(FileStart& start, const pb::DataConfig& data,
                              Labels labels) const override {
    OARLOCK_ASSIGN(const auto file, ParquetFile::Open(*start.storage, start.path));
    OARLOCK_ASSIGN(Layout layout, LayoutOfWanted(data, labels));
    layout.is_direct = false;
    std::vector<std::string> names;
    for (const ParquetColumn& column : file->columns()) names.push_back(column.name);
    const ColumnIndex index(std::move(names));
    for (const std::string& name : layout.names) {
      const StatusOr<int> position = index.Find(name);
      if (!position.ok()) return Mistake(start.path, " has ", Message(position.status()));
      const ParquetColumn& column = file->columns()[layout.file_columns.emplace_back(*position)];
      if (column.unreadable.empty()) continue;
      return Mistake(start.path, ": no feature can be made from column ", Quote(column.name),
                     ", of type ", Escape(column.unreadable));
    }
    return layout;
  }

  StatusOr<Schema> FindSchema(FileStart& start) const override {
    OARLOCK_ASSIGN(const auto file, ParquetFile::Open(*start.storage, start.path));
    Schema schema{.rows = file->rows()};
    for (int i = 0; i < std::ssize(file->columns()); ++i) {
      const ParquetColumn& column = file->columns()[i];
      if (!column.unreadable.empty()) {
        schema.unreadable.push_back(column.name);
        continue;
      }
      schema.names.push_back(column.name);
      schema.is_list.push_back(column.is_list);
      schema.layout.names.push_back(NameKey(column.name));
      schema.layout.file_columns.push_back(i);
    }
    schema.layout.cells = schema.names.size();
    return schema;
  }

  StatusOr<std::optional<int64_t>> StatedRows(Storage& storage,
                                              const std::string& path) const override {
    OARLOCK_ASSIGN(const auto file, ParquetFile::Open(storage, path));
    return std::optional(file->rows());
  }

  StatusOr<std::unique_ptr<RecordSource>> Open(Storage& storage, const std::string& path,
                                               const Layout& layout,
                                               int64_t first_row) const override {
    OARLOCK_ASSIGN(const auto file, ParquetFile::Open(storage, path));
    for (size_t i = 0; i < layout.names.size(); ++i) {
      const size_t column = layout.file_columns[i];
      if (column >= file->columns().size() ||
          NameKey(file->columns()[column].name) != layout.names[i])
        return Mistake(path, " has changed while it was read");
    }
    return file->ReadFrom(layout.file_columns, first_row);
  }

  std::unique_ptr<CellReader> NewCellReader(const Layout& layout) const override {
    return std::make_unique<PackedReader>(layout.cells);
  }
};

}  // namespace

const DataFormat& ParquetFormat() {
  static const auto* const format = new Parquet;
  return *format;
}

}  // namespace oarlock
