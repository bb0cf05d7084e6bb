// TensorFlow's record files, with a tf.Example in each record.
#pragma once

#include "data/formats/format.h"

namespace oarlock {

const DataFormat& TfRecordFormat();

}  // namespace oarlock
