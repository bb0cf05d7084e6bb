#pragma once

#include <memory>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "data/formats/sample.h"

namespace oarlock {

// Walks the records of a file of any format, and makes a sample's rows of them. Not thread-safe.
class SampleReader {
 public:
  // Sets what the file's start tells of `sample`, which must outlive the reader.
  static StatusOr<SampleReader> Open(Storage& storage, const std::string& path,
                                     const std::string& format, Sample& sample);
  static StatusOr<SampleReader> Open(Storage& storage, const std::string& path,
                                     const Layout& layout, Sample& sample);

  StatusOr<std::optional<Record>> Next();

  // False if the record is bad. Names that are new are added to the sample's. The record is only
  // checked, and its names noted, if `row` is null.
  bool Parse(std::string_view record, SampleRow* row);

  // Whether a record starts after any line end of the file itself, but for those in quotes.
  bool can_seek() const { return is_direct_ && sample_->format->traits().is_text; }
  // The file's rows, by how far into its `file_bytes` the records so far have led.
  int64_t EstimateRows(int64_t file_bytes) const;

 private:
  explicit SampleReader(Sample& sample) : sample_(&sample) {}

  bool ParseCells(std::string_view record, SampleRow* row);
  bool ParsePairs(std::string_view record, SampleRow* row);
  std::optional<size_t> ColumnOf(std::string_view name);

  Sample* sample_;
  bool is_direct_ = false;
  std::unique_ptr<RecordSource> source_;
  int64_t records_ = 0;
  std::unique_ptr<CellReader> rows_;  // If the format has a schema.
  Cells cells_;
  std::unique_ptr<PairParser> pairs_;                  // If it has none.
  absl::flat_hash_map<std::string, size_t> columns_;   // By NameKey.
  absl::flat_hash_map<std::string, int> late_fields_;  // By the column that they are fields of.
  int64_t name_bytes_ = 0;
  int64_t parsed_ = 0;
  std::vector<int64_t> last_seen_;  // By column: `parsed_` when it last had a value.
};

}  // namespace oarlock
