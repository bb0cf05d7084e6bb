#pragma once

#include <vector>

#include "init/roles.h"

namespace oarlock {

// Has each list share the rows of the category whose values it holds, as a user's history holds
// those of the item.
void ShareHistories(std::vector<ColumnRole>& roles);

}  // namespace oarlock
