// How to read one file for a job, found from the file's start.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/features/keys.h"
#include "data/formats/numbers.h"
#include "data/formats/records.h"
#include "data/formats/syntax.h"
#include "proto/job.pb.h"

namespace oarlock {

enum class Labels : uint8_t { kRequired, kIgnored };

// The names of InputColumns; and then, where labels are required, of the labels, the weight and the
// group.
std::vector<std::string> WantedColumns(const pb::DataConfig& data, Labels labels);

struct Layout {
  Syntax syntax = Syntax::kDelimited;
  Labels labels = Labels::kIgnored;
  bool is_text_file = false;
  bool is_direct = true;  // A run of its records can be read from the file itself.
  Dialect dialect;
  Decimal decimal = Decimal::kUnknown;
  int64_t offset = 0;  // Of the first row.
  int64_t line = 1;
  size_t cells = 0;
  // Where the header or most rows end in empty cells: how many a row may have, if those are empty.
  size_t least_cells = 0;
  size_t most_cells = 0;
  std::vector<int> positions;  // The cell of each wanted column.
  // What each cell holds: where rows name their columns, the NameKey; in Parquet, which column.
  std::vector<std::string> names;
  std::vector<int> parquet_columns;
  bool names_are_all = false;  // A row with another is bad.

  bool Fits(const CellSplitter& row) const {
    if (row.size() == cells) return true;
    size_t size = row.size();
    while (size > least_cells && Trim(row[size - 1]).empty()) --size;
    return size == least_cells && row.size() <= most_cells;
  }
};

// Parquet and TFRecord are known by their content, whatever data.format is. A file with no rows has
// a layout too. A missing file or column is a Mistake.
StatusOr<Layout> FindLayout(Storage& storage, const std::string& path, const pb::DataConfig& data,
                            Labels labels);

// The file's rows, from the first.
StatusOr<std::unique_ptr<RecordSource>> OpenRecords(Storage& storage, const std::string& path,
                                                    const Layout& layout);

// The one of `keys`, which are NameKeys, that is `name`'s. Otherwise a Mistake whose message goes
// on from "The file has ".
StatusOr<int> PositionOf(const std::string& name, const std::vector<std::string>& keys);

// For rows that come as cells, under these names.
StatusOr<Layout> LayoutOfCells(const std::vector<std::string>& names, const pb::DataConfig& data,
                               Labels labels);

}  // namespace oarlock
