// What a data format implements. Each format has a folder beside this file, and a line in
// format_table.cc.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "data/formats/cells.h"
#include "data/formats/layout.h"

namespace oarlock {

// What loading a job and `oarlock init` need to know of a format.
struct FormatTraits {
  std::string name;           // The value of data.format.
  bool is_text = true;        // Its records are lines.
  bool has_types = false;     // It has numbers and lists of its own.
  bool has_schema = false;    // A file says once which columns it has, and not in each row.
  bool has_dialects = false;  // Its files differ in delimiter, quoting, header and decimal mark.
  std::string file_ending;    // If a file so named has some bytes even when it has no rows.

  // The rest is for formats that give their columns' names themselves.
  std::string label;                 // The first column of a row.
  std::vector<std::string> columns;  // All of them, if their number is fixed.
  int dense_columns = 0;             // So many of those, after the label, are numbers.
  std::string delimiter;
  std::string features_column;       // The one column that holds all of a row's features.
  std::string query_column;          // It only groups the rows.
  bool has_numbered_fields = false;  // The features' columns are 0, 1, 2 and so on.
  bool is_weighted = false;          // A feature's value is INDEX:NUMBER.

  // Text with the same cells in every row.
  bool IsTable() const { return is_text && has_schema; }
  // Its reader holds megabytes of every column.
  bool IsColumnar() const { return !is_text && has_schema; }
};

// A file that has been opened, and from which nothing has been taken.
struct FileStart {
  static StatusOr<FileStart> Open(Storage& storage, const std::string& path);

  Storage* storage;
  std::string path;
  Input input;
};

// What a file's start shows where no job says what is in it.
struct Schema {
  Layout layout;  // With a cell for each name.
  // As the file spells them. None if the file has no rows, or its rows name their columns.
  std::vector<std::string> names;
  std::vector<bool> is_list;            // For each name; or empty, if no column is one.
  std::vector<std::string> unreadable;  // Columns of types that make no feature.
  bool is_headerless = false;           // The names are made up.
  std::optional<int64_t> rows;
};

// Cuts one file's records into the cells of its layout. Not thread-safe.
class CellReader {
 public:
  // Whether the job would take these cells as a row.
  using RowTest = absl::FunctionRef<bool(const Cells&)>;
  static bool NoRow(const Cells& /*cells*/) { return false; }

  virtual ~CellReader() = default;

  // Returns why the row is bad, or nothing. Of a bad row, `cells` get what could be found, which
  // may be too few or too many. They last as long as `record`, and until the next call.
  virtual std::string Read(std::string_view record, Cells& cells, RowTest is_row) = 0;

  // The value of `cell` in a record that Read refused, if it is surely where it belongs.
  virtual std::optional<std::string_view> FindInBadRow(std::string_view /*record*/,
                                                       size_t /*cell*/) const {
    return std::nullopt;
  }

  // A short cut past Read, or null. A record that this splits into ordinary cells which fit the
  // layout is a good row with those cells.
  virtual CellSplitter* splitter() { return nullptr; }
};

// Walks the values of a row that names its own columns. Not thread-safe.
class PairParser {
 public:
  // Both last only for the call. A name that comes again is a list.
  using Visit = absl::FunctionRef<void(std::string_view name, std::string_view value)>;

  virtual ~PairParser() = default;

  // Returns why the row is bad, or nothing.
  virtual std::string Parse(std::string_view record, Visit visit) = 0;
};

// A format has no state, so any thread may call it. The defaults suit one whose records are lines.
// Whatever is wrong with a file is a Mistake that names the file.
class DataFormat {
 public:
  explicit DataFormat(FormatTraits traits) : traits_(std::move(traits)) {}
  virtual ~DataFormat() = default;

  const FormatTraits& traits() const { return traits_; }

  // A binary format is known by a file's first bytes, and a text format by its first lines, of
  // which there is at least one.
  virtual bool HasMagic(std::string_view /*start*/) const { return false; }
  virtual bool Recognizes(std::span<const std::string_view> /*lines*/) const { return false; }
  // An error if a file of this format cannot be read from inside gzip or zstd.
  virtual Status CheckCompressible(const std::string& /*path*/) const { return OkStatus(); }

  // Whether a file that looks like this format is read so, in a job of the text format `of_job`.
  virtual bool StandsInFor(const FormatTraits& /*of_job*/, FileStart& /*file*/,
                           const pb::DataConfig& /*data*/, Labels /*labels*/) const {
    return false;
  }

  // The free FindLayout adds what is the same for all formats. Stored jobs hold a hash of the
  // dialect, cells, positions and names, so those must stay as they are for any given file.
  virtual StatusOr<Layout> FindLayout(FileStart& file, const pb::DataConfig& data,
                                      Labels labels) const = 0;
  virtual StatusOr<Schema> FindSchema(FileStart& file) const = 0;

  // The file's rows, if it says how many it has. Only then may Open have a `first_row` above 0.
  virtual StatusOr<std::optional<int64_t>> StatedRows(Storage& /*storage*/,
                                                      const std::string& /*path*/) const {
    return std::optional<int64_t>();
  }
  // The records as they are stored, which is what a file's fingerprint is made from.
  virtual StatusOr<std::unique_ptr<RecordSource>> Open(Storage& storage, const std::string& path,
                                                       const Layout& layout,
                                                       int64_t first_row) const;
  // Appends the records in `bytes`, which lie between two offsets that Open's source gave. It is
  // only called if the layout is direct.
  virtual void CutRecords(std::string_view bytes, const Layout& layout, int64_t first_line,
                          std::vector<Record>& records) const;

  virtual std::unique_ptr<CellReader> NewCellReader(const Layout& layout) const = 0;
  // Null if the format has a schema.
  virtual std::unique_ptr<PairParser> NewPairParser() const { return nullptr; }

 private:
  FormatTraits traits_;
};

}  // namespace oarlock
