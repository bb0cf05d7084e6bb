// JSON lines: one object on each line.
#pragma once

#include "data/formats/format.h"

namespace oarlock {

const DataFormat& JsonLinesFormat();

}  // namespace oarlock
