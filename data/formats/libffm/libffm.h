// Lines of LABEL FIELD:INDEX:NUMBER. Each field's number is a column.
#pragma once

#include "data/formats/format.h"

namespace oarlock {

const DataFormat& LibffmFormat();

}  // namespace oarlock
