#pragma once

#include "data/formats/format.h"

namespace oarlock {

// Reads the rows of delimited text. Not thread-safe.
class DelimitedReader final : public CellReader {
 public:
  explicit DelimitedReader(const Layout& layout);

  std::string Read(std::string_view record, Cells& cells, RowTest is_row) override;
  std::optional<std::string_view> FindInBadRow(std::string_view record, size_t cell) const override;
  CellSplitter* splitter() override { return layout_.folder_values.empty() ? &splitter_ : nullptr; }

 private:
  void Copy(const CellSplitter& row, Cells& cells) const;
  bool IsSeveralRows(std::string_view record, Cells& cells, RowTest is_row);

  Layout layout_;
  CellSplitter splitter_;
  CellSplitter unquoted_;  // It takes quotes for plain text.
};

}  // namespace oarlock
