// Named columns for other programs to read, as TSV or Parquet.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/storage.h"

namespace oarlock {

struct ResultColumn {
  // kText must be UTF-8, and kBytes need not be.
  enum class Type : uint8_t { kText, kBytes, kFloat, kDouble, kInteger };

  std::string name;
  Type type = Type::kFloat;
  size_t list_size = 0;  // Of numbers. 0 for a column of single values.

  size_t width() const { return list_size > 0 ? list_size : 1; }
};
using ResultColumns = std::vector<ResultColumn>;

// A run of rows.
struct ResultRows {
  using Texts = std::vector<std::string>;
  using Values = std::variant<Texts, std::vector<float>, std::vector<double>, std::vector<int64_t>>;

  std::vector<bool> has_numbers;  // One for each row.
  // Each in its column's type. Texts are there for every row, and numbers, row after row, only for
  // those that have them.
  std::vector<Values> columns;
};

// Not thread-safe. After an error it may only be destroyed.
class ResultWriter {
 public:
  virtual ~ResultWriter() = default;
  virtual Status Add(const ResultRows& rows) = 0;
  // Syncs the file, which nothing else does.
  virtual Status Finish() = 0;
};

// A list becomes the columns NAME.0, NAME.1 and so on. A missing number is `nan`. Texts and names
// are escaped as data/results/cell_escape.h says.
std::unique_ptr<ResultWriter> WriteTsv(std::unique_ptr<FileWriter> file, ResultColumns columns,
                                       bool has_header);
// The header that those columns get.
std::vector<std::string> TsvNames(const ResultColumns& columns);

// A missing number or list is null. A build without the Parquet module gives a Mistake.
StatusOr<std::unique_ptr<ResultWriter>> WriteParquet(std::unique_ptr<FileWriter> file,
                                                     const ResultColumns& columns);

}  // namespace oarlock
