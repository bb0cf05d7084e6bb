// How a job reads one file. It is found once, from the file's start. Training finds it at indexing,
// and keeps it in the index.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "data/formats/cell_text.h"
#include "data/formats/numbers.h"
#include "data/formats/records.h"
#include "data/formats/times.h"
#include "data/formats/unicode.h"
#include "proto/job.pb.h"

namespace oarlock {

class DataFormat;

enum class Labels : uint8_t {
  kRequired,
  kEvaluated,  // The same, but the file may lack the weight, whose position is then kNoCell.
  kIgnored
};

inline constexpr int kNoCell = -1;

struct Layout {
  const DataFormat* format = nullptr;  // Null for rows that come as cells, from no file.
  Labels labels = Labels::kIgnored;
  bool is_text_file = false;
  bool is_direct = true;  // A run of its records can be read from the file itself.
  // Of a text file's records. It stays kAuto until a TextDecoder has met the line that shows it.
  Encoding encoding = Encoding::kBytes;
  int64_t encoding_line = 0;  // That line. Those before it are left as they are.
  Dialect dialect;
  Decimal decimal = Decimal::kUnknown;
  DateOrder date_order = DateOrder::kUnknown;
  int64_t offset = 0;  // Of the first row.
  int64_t line = 1;
  size_t cells = 0;
  // Where the header or most rows end in empty cells: how many a row may have, if those are empty.
  size_t least_cells = 0;
  size_t most_cells = 0;
  std::vector<int> positions;   // The cell of each of the WantedColumns.
  std::vector<int> text_cells;  // Those of them that are read as text, and not as numbers.
  // Where a format gives cells for only the wanted columns: the NameKey of each cell, and, if the
  // file has a schema, the cell's place in that.
  std::vector<std::string> names;
  std::vector<int> file_columns;
  bool names_are_all = false;  // A row that has another name is bad.
  // By cell: what the folders on the file's path give it. In delimited text, these cells follow the
  // file's own. Where rows name their columns, they count for the rows that have no value.
  std::map<int, std::string> folder_values;

  // Whether a TextDecoder takes whole records. Decoding would change a delimiter beyond ASCII, so
  // each value of such a file is decoded alone, as those of a binary format are.
  bool DecodesRecords() const { return is_text_file && IsAscii(dialect.delimiter.text()); }

  bool Fits(const CellSplitter& row) const {
    if (row.size() == cells) return true;
    size_t size = row.size();
    while (size > least_cells && Trim(row[size - 1]).empty()) --size;
    return size == least_cells && row.size() <= most_cells;
  }
};

// A binary format is known by its content, whatever data.format is. A file with no rows has a
// layout too. A missing file or column is a Mistake.
StatusOr<Layout> FindLayout(Storage& storage, const std::string& path, const pb::DataConfig& data,
                            Labels labels);

// The file's records from the first, each as a TextDecoder gives it.
StatusOr<std::unique_ptr<RecordSource>> OpenRecords(Storage& storage, const std::string& path,
                                                    const Layout& layout);

}  // namespace oarlock
