// Parquet, through Arrow's library, in a module that is loaded at run time.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/storage.h"
#include "data/formats/record.h"

namespace oarlock {

struct ParquetColumn {
  std::string name;  // As the file spells it. A struct's field is "struct.field".
  bool is_list = false;
  bool is_number = false;  // Or a list of numbers.
  std::string unreadable;  // Its type, if no feature can be made from that.
};

// It owns the open file. Not thread-safe.
class ParquetFile {
 public:
  // A bad footer, and a build without the module, are Mistakes.
  static StatusOr<std::unique_ptr<ParquetFile>> Open(Storage& storage, const std::string& path);

  virtual ~ParquetFile() = default;

  // The file's own, and then those that folders named NAME=VALUE on its path add.
  virtual const std::vector<ParquetColumn>& columns() const = 0;
  virtual int64_t rows() const = 0;

  // Packed rows (data/formats/cells.h) with a cell for each of `columns`, which are distinct
  // positions of readable columns. The source may outlive the file.
  StatusOr<std::unique_ptr<RecordSource>> Read(const std::vector<int>& columns) {
    return ReadFrom(columns, 0);
  }
  // The same, without the rows before `first_row`, of which it decodes only those in its row group.
  virtual StatusOr<std::unique_ptr<RecordSource>> ReadFrom(const std::vector<int>& columns,
                                                           int64_t first_row) = 0;
};

}  // namespace oarlock
