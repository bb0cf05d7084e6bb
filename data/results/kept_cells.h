// Columns that are copied from a file, beside those that a model reads.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/formats/format.h"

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

// Copies the kept columns out of one file's decoded records. Not thread-safe.
class KeptCells {
 public:
  KeptCells(const pb::DataConfig& data, const KeptLayout& layout,
            const std::vector<std::string>& kept);

  // Adds one text to each of `columns`: UTF-8, unless data.encoding is `bytes`. The values of a
  // list are joined. Of a broken record it gives what it can find, and else an empty text.
  void Append(std::string_view record, std::span<std::vector<std::string>> columns);

 private:
  std::vector<int> kept_;
  bool keeps_bytes_;
  bool has_types_;
  std::vector<std::string> joiners_;
  std::unique_ptr<CellReader> reader_;
  Cells cells_;
};

}  // namespace oarlock
