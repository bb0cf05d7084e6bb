#pragma once

#include <cstdint>
#include <vector>

#include "tuning/loaded_rows.h"

namespace oarlock {

struct Fold {
  std::vector<uint32_t> trained;  // In rising order.
  std::vector<uint32_t> held;
};

// The ways in which a trial divides at least 50 rows. A few held-out rows judge badly, so a small
// job holds out several parts in turn. A job that is evaluated on its latest rows holds out the
// latest here too. Copies of a row, as upsampling makes, stay together, except where a part ends.
std::vector<Fold> FoldsOf(const LoadedRows& rows, uint64_t seed);

}  // namespace oarlock
