#pragma once

#include <memory>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "data/formats/cells.h"
#include "data/formats/layout.h"
#include "data/formats/pair_parser.h"

namespace oarlock {

// Sorts the values of a row that names its columns into the layout's cells.
class NamedCells {
 public:
  explicit NamedCells(const Layout& layout);

  // Returns why the row is bad, or nothing. `cells` last until the next call.
  std::string Gather(std::string_view record, Cells& cells);

 private:
  struct Place {
    size_t offset;
    size_t size;
  };

  // Negative for a column that is not wanted.
  int CellOf(std::string_view name);

  std::unique_ptr<PairParser> parser_;
  bool refuses_others_;
  absl::flat_hash_map<std::string, int> by_key_;
  absl::flat_hash_map<std::string, int> by_spelling_;
  std::string texts_;
  std::vector<std::vector<Place>> places_;  // In `texts_`, by cell.
};

}  // namespace oarlock
