// Include data/formats/tfrecord/frames.h instead.
#pragma once

#include "data/formats/tfrecord/frames.h"
