// Lines of LABEL [qid:N] INDEX:NUMBER.
#pragma once

#include "data/formats/format.h"

namespace oarlock {

const DataFormat& LibsvmFormat();

}  // namespace oarlock
