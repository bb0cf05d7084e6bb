// Columns that are copied from a file, beside those that a model reads.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/formats/layout.h"
#include "data/formats/named_cells.h"
#include "data/formats/unicode.h"

namespace oarlock {

struct KeptLayout {
  Layout layout;           // For a RowParser. Its records hold the kept columns too.
  std::vector<int> cells;  // Of each kept column.
};

// As FindLayout. A table that lacks one of `kept` is a Mistake.
StatusOr<KeptLayout> FindKeptLayout(Storage& storage, const std::string& path,
                                    const pb::DataConfig& data, Labels labels,
                                    const std::vector<std::string>& kept);

// Where rows name their columns, a misspelt one would be empty in every row. So each of `kept` must
// be known to `data`, or come in the first rows of `paths`.
Status CheckKeptNames(Storage& storage, const std::vector<std::string>& paths,
                      const pb::DataConfig& data, const std::vector<std::string>& kept);

// Not thread-safe.
class KeptCells {
 public:
  KeptCells(const pb::DataConfig& data, const KeptLayout& layout,
            const std::vector<std::string>& kept);

  // Adds one text to each of `columns`: UTF-8, unless data.encoding is `bytes`. The values of a
  // list are joined. Of a broken record it gives what it can find, and else an empty text.
  void Append(std::string_view record, std::span<std::vector<std::string>> columns);

 private:
  void CopyDelimited(std::string_view record);
  void CopyCells();
  void CopyPairsBeforeFault(std::string_view record);
  void AddValue(size_t column, std::string_view value, bool is_first);

  KeptLayout layout_;
  Encoding encoding_;
  std::vector<std::string> joiners_;
  CellSplitter splitter_;
  CellSplitter unquoted_;
  std::optional<NamedCells> named_;
  Cells cells_;
  std::vector<std::string> texts_;
  std::string scratch_;
};

}  // namespace oarlock
