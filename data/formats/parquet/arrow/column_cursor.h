// One column of a Parquet file, copied from its pages straight into rows. Arrow's arrays would be
// one more copy, of any size. As in Arrow's reader, errors are exceptions.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "data/formats/parquet/arrow/packed_row.h"

namespace parquet {
class ColumnDescriptor;
class RowGroupReader;
namespace arrow {
struct SchemaField;
}
}  // namespace parquet

namespace oarlock {

class ColumnCursor {
 public:
  // For a leaf that is in at most one list. Null if its type has no text.
  static std::unique_ptr<ColumnCursor> Of(const parquet::arrow::SchemaField& leaf,
                                          const parquet::ColumnDescriptor& stored);
  static std::unique_ptr<ColumnCursor> Repeating(std::string value);
  // The entries of a map, from two cursors of lists. Where `keys` has none, they count from 0.
  static std::unique_ptr<ColumnCursor> Entries(std::unique_ptr<ColumnCursor> keys,
                                               std::unique_ptr<ColumnCursor> values);

  virtual ~ColumnCursor() = default;

  // Takes the column's part of the next row group.
  virtual void Start(parquet::RowGroupReader& /*group*/) {}
  // Adds one to each row.
  virtual void AddCells(std::span<PackedRow> rows) = 0;
  // Throws if cells of the group are left.
  virtual void Finish() {}
};

}  // namespace oarlock
