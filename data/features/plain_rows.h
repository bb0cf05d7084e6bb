// The short cut for the usual rows of a click log. It takes many rows at once, a column at a time,
// so that the processor's vectors parse and hash several cells together.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/batch.h"
#include "data/formats/layout.h"

namespace oarlock {

// A recipe with one label, numbers under log1p, and one hashed value for each sparse feature. The
// features are in the batch's order.
struct PlainColumns {
  struct Word {
    int cell = 0;
    uint64_t seed = 0;
  };

  int label_cell = 0;
  std::vector<int> number_cells;
  std::vector<Word> words;
};

// A row is plain if it has the layout's cells, with no quote or escape, the label 0 or 1, numbers
// that are finite or empty, and values that need no respelling. Such a row gets exactly what a
// RowEncoder would give it. Thread-safe.
class PlainRowEncoder {
 public:
  // The layout's delimiter must be one byte.
  PlainRowEncoder(PlainColumns columns, const Layout& layout);

  // Adds the records before the first that is not plain, and returns their number. It adds none to
  // a batch that has lists, or counts the missing values of sparse features. kRecordPadding bytes
  // after each record must be readable.
  size_t Append(std::span<const Record> records, int32_t file, Batch& batch) const;

 private:
  size_t AppendBlock(std::span<const Record> records, int32_t file, Batch& batch) const;

  PlainColumns columns_;
  Dialect dialect_;
  Decimal decimal_;
  size_t cells_;
};

}  // namespace oarlock
