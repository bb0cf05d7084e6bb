// Criteo's click logs: a label, 13 numbers and 26 categories between tabs, with no quoting.
#pragma once

#include "data/formats/format.h"

namespace oarlock {

const DataFormat& CriteoFormat();

}  // namespace oarlock
