// Some rows of a file, read with no job to say what is in it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/storage.h"
#include "data/formats/format.h"

namespace oarlock {

// A cell's values, as trimmed text. An empty cell has none.
using SampleCell = std::vector<std::string>;
using SampleRow = std::vector<SampleCell>;

// A row that could not be parsed. Its ends are what a stray delimiter leaves in place.
struct Misfit {
  std::string first_cell;
  std::string last_cell;
  std::string start;  // Of the row, for a message.
};

struct Sample {
  const DataFormat* format = nullptr;  // Null if the file has no rows.
  // As the file spells them. In a header they may be empty, or come twice. Where rows name their
  // columns, these and `is_list` are also of the rows that were read but did not fit in memory.
  std::vector<std::string> names;
  std::vector<SampleRow> rows;  // In file order, each with a cell for every name.
  std::vector<bool> is_list;    // By the schema, or a name that is repeated in some row.

  Dialect dialect;                      // Of delimited text.
  bool is_headerless = false;           // The names are c1, c2 and so on.
  std::vector<std::string> unreadable;  // Columns of types that make no feature.
  // For each row, a number that it shares with the neighbours that were taken along with it.
  std::vector<int64_t> runs;
  double bad_share = 0;         // Of the rows that were tried: those that could not be parsed.
  std::vector<Misfit> misfits;  // A random choice of those, in no order.
  int64_t file_rows = 0;        // An estimate, unless `is_counted`.
  bool is_counted = false;
};

struct SampleLimits {
  int64_t rows = 0;
  int64_t memory_bytes = int64_t{64} << 20;
  int64_t read_bytes = int64_t{128} << 20;  // Of content, after any decompression.
};

// The first rows. Those that cannot be parsed are passed over, but damage is a Mistake. An empty
// `format` is detected; a binary format is always known by its content.
StatusOr<Sample> SampleFile(Storage& storage, const std::string& path, const std::string& format,
                            int64_t most_rows);

// The same, of rows from all over the file; or from all over its first `limits.read_bytes`, if it
// cannot be read from the middle. The same file always gives the same rows.
StatusOr<Sample> SampleAcrossFile(Storage& storage, const std::string& path,
                                  const SampleLimits& limits);
// The same, read by a job's layout of the file. A row has the layout's cells, which have no names.
StatusOr<Sample> SampleAcrossFile(Storage& storage, const std::string& path, const Layout& layout,
                                  const SampleLimits& limits);

}  // namespace oarlock
