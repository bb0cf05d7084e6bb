#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "data/batch.h"
#include "data/features/row_encoder.h"
#include "data/formats/format.h"

namespace oarlock {

// Turns one file's decoded records into rows of a batch. A bad row leaves nothing in the batch but
// its entry among the bad rows. Not thread-safe.
class RowParser {
 public:
  // `data` must outlive the parser.
  RowParser(const pb::DataConfig& data, Layout layout, const SideTables& tables = {});

  // Adds the record to the batch's rows, or to its bad rows.
  void Append(const Record& record, int32_t file, Batch& batch);
  // The same for each record in turn, and much faster for plain rows. kRecordPadding bytes after
  // each record must be readable. The encoder must not be changed after the first call.
  void Append(std::span<const Record> records, int32_t file, Batch& batch);

  const Layout& layout() const { return layout_; }
  RowEncoder& encoder() { return encoder_; }

 private:
  // Returns why the row is bad, or nothing.
  std::string Parse(std::string_view record, Batch& batch);
  std::optional<bool> ClassOfBadRow(std::string_view record);

  Layout layout_;
  RowEncoder encoder_;
  std::unique_ptr<CellReader> reader_;
  CellSplitter* splitter_;  // The reader's short cut, if it has one.
  Cells cells_;
  bool knows_plain_ = false;
  std::optional<PlainRowEncoder> plain_;
  // Trying `plain_` is wasted on a file that has few plain rows, so it rests after a miss.
  size_t rows_to_rest_ = 0;
  size_t last_rest_rows_ = 0;
};

}  // namespace oarlock
