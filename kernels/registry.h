#pragma once

#include "framework/op.h"

namespace oarlock {

// Every op, with its CPU kernel.
OpRegistry BuiltinOps();

}  // namespace oarlock
