// Lines of NAME:VALUE. A repeated name is a list.
#pragma once

#include "data/formats/format.h"

namespace oarlock {

const DataFormat& SlotsFormat();

}  // namespace oarlock
