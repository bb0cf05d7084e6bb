// Finds how delimited text is laid out: the delimiter, titles, the header, row names, and empty
// columns. It goes by the columns' names, which a job gives, or else GuessNames.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/formats/format.h"

namespace oarlock {

// What is known of a table before it is read.
struct TableHints {
  // To choose from.
  std::vector<Delimiter> delimiters = {kUsualDelimiters.begin(), kUsualDelimiters.end()};
  bool quoting = true;
  std::vector<std::string> columns;  // Of a file with no header. Empty if it must have one.
  std::vector<std::string> wanted;   // The names that a header is known by.
};

// The job adds its delimiter, if it has one, and the wanted names.
StatusOr<Layout> SniffLayout(FileStart& file, TableHints hints, const pb::DataConfig& data,
                             Labels labels);

// The same rows, with all their columns.
StatusOr<Schema> SniffSchema(FileStart& file, const TableHints& hints);

// One of a file's first records.
struct FirstRow {
  std::vector<std::string> cells;  // Trimmed. None if the quoting is broken.
  int64_t next_offset = 0;         // Where the next record may start.
  int64_t next_line = 0;
};

// It stops after `most_rows`, or once it has `most_cells`.
std::vector<FirstRow> FirstRows(const Head& head, Dialect dialect, size_t most_rows,
                                size_t most_cells = SIZE_MAX);

// Whether `rows` start with their numbers, in a column that a header of `names` cells leaves out. R
// writes tables so.
bool HasRowNames(size_t names, std::span<const FirstRow> rows);

}  // namespace oarlock
