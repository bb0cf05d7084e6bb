// How delimited text is laid out, where no job names its columns.
#pragma once

#include <string>
#include <vector>

#include "data/formats/records.h"

namespace oarlock {

struct TableGuess {
  Dialect dialect;
  std::vector<std::string> names;  // Empty if there are no records.
  bool is_headerless = false;
  size_t records_above = 0;  // The titles and the header.
};

TableGuess GuessTable(const Head& head);
TableGuess GuessCriteoTable(const Head& head);

}  // namespace oarlock
