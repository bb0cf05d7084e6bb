// Sparse columns, tables and pooling in an ONNX graph. Columns go by their position in the recipe.
//
// ONNX has no LoD. So the sequences of a list column are all padded to the longest and laid end to
// end. Ops that work row by row need not know, and pooling leaves the padding out.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "interop/onnx/graph.h"
#include "table/mapped_table.h"

namespace oarlock {

class OnnxSparse {
 public:
  // Declares the inputs of the recipe's sparse columns.
  OnnxSparse(OnnxGraph& graph, const pb::DataConfig& recipe);

  // Stores the table, and maps the keys of `columns` to its rows.
  // `table` must be verified.
  void AddTable(const std::string& name, const MappedTable& table, const std::set<int>& columns);
  bool IsTable(const std::string& name) const { return tables_.contains(name); }
  bool IsList(int column) const { return !recipe_.sparse(column).split().empty(); }

  // int64 [keys].
  std::string Keys(int column);
  // fp32 [keys, 1], for a weighted column.
  std::string Values(int column);
  // [keys, width].
  std::string Lookup(const std::string& table, int column);
  // [rows, columns, width].
  std::string LookupAndPool(const std::string& table, const std::vector<int>& columns,
                            std::string_view pool_type);
  // As sequence_pool, for a value with `rank` axes that has a row for each of the column's keys.
  std::string Pool(const std::string& value, int64_t rank, int column, std::string_view pool_type);
  // As sequence_expand, for a value that has no sequences, and as sequence_softmax.
  std::string Expand(const std::string& value, int column);
  std::string Softmax(const std::string& value, int column);

 private:
  // A value whose axis 1 has an entry for each of `columns`.
  struct Fields {
    std::string value;
    std::vector<int> columns;
  };
  struct Table {
    std::string weights;
    Fields single_rows;                    // int64 [rows, columns].
    std::map<int, std::string> list_rows;  // int64 [rows, longest].
  };

  std::string ListInput(int column) const;
  std::string LengthsInput(int column) const;
  std::string ValuesInput(int column) const;
  std::string Select(const Fields& from, const std::vector<int>& columns);
  std::string Flatten(const std::string& value);
  // bool [rows, longest]: the keys that count.
  std::string Mask(int column, std::string_view pool_type);

  OnnxGraph& graph_;
  const pb::DataConfig& recipe_;
  Fields single_keys_;
  std::map<std::string, Table> tables_;
};

// At most what AddTable adds to a model's size for the table's rows.
int64_t OnnxBytes(const MappedTable& table);

}  // namespace oarlock
