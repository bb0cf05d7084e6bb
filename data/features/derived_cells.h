#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/features/side_table.h"
#include "data/features/time_reader.h"
#include "data/formats/cells.h"
#include "data/formats/columns.h"
#include "data/formats/number_text.h"
#include "proto/features.h"

namespace oarlock {

// Adds to a row the cells that features read and no file has: those of the side tables, and then
// the parts of times and the distances between them. They are UTF-8, and their numbers have a
// decimal point. Not thread-safe.
class DerivedCells {
 public:
  // `data` must outlive it, and the layout must have positions.
  DerivedCells(const pb::DataConfig& data, const Layout& layout, const SideTables& tables);

  // The cell that a feature, or a member of a cross, is made from. Call it before any Widen.
  int Place(const InputColumn& column);

  bool empty() const { return joins_.empty() && times_.empty(); }
  // The cells before this one are the file's own.
  int first_cell() const { return first_cell_; }

  // Appends to a row of first_cell() cells, and returns why it is bad, or nothing. The new cells
  // last until the next call. `keys` is that of the row's file.
  std::string Widen(Cells& row, KeyEncoder& keys);

 private:
  struct Lookup {
    const pb::Join* join;
    int key_cell;
    std::shared_ptr<const SideTable> table;
  };
  struct Time {
    InputColumn column;
    int cell;
    pb::TimePart part;
    const std::string* since;  // Null for a part.
    int since_cell;
    NumberBuffer text;
  };

  std::string AddJoined(const Lookup& lookup, Cells& row, KeyEncoder& keys);
  std::string AddTime(Time& time, Cells& row) const;

  CellsByName cells_;
  int first_cell_;
  int next_cell_;
  std::vector<Lookup> joins_;
  std::vector<Time> times_;
  TimeReader time_reader_;
  KeyEncoder joined_keys_;
  Cells found_;
};

}  // namespace oarlock
