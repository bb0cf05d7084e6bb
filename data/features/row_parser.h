#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/batch.h"
#include "data/features/row_encoder.h"
#include "data/formats/layout.h"
#include "data/formats/named_cells.h"

namespace oarlock {

// Turns one file's records into rows of a batch. Not thread-safe.
class RowParser {
 public:
  // `data` must outlive the parser.
  RowParser(const pb::DataConfig& data, Layout layout);

  // Adds the record to the batch's rows, or to its bad rows.
  void Append(const Record& record, int32_t file, Batch& batch);

  // The same, for a row that comes as its cells: one for each of the layout's.
  void Append(std::span<const std::string_view> cells, Batch& batch);

  const Layout& layout() const { return layout_; }
  const RowEncoder& encoder() const { return encoder_; }
  RowEncoder& encoder() { return encoder_; }

 private:
  // These return why the row is bad, or nothing.
  std::string Parse(std::string_view record, Batch& batch);
  std::string ParseDelimited(std::string_view record, Batch& batch);

  // Of the bad row that was just parsed.
  std::optional<bool> ClassOfBadRow(std::string_view record);
  bool IsSeveralRows(std::string_view record, size_t sparse_features);

  Layout layout_;
  RowEncoder encoder_;
  CellSplitter splitter_;
  std::optional<NamedCells> named_;
  Cells cells_;
};

}  // namespace oarlock
