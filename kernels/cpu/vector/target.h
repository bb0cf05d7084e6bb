// Lets one file compile the templates of this folder for an instruction set that the build's flags
// do not assume. That file includes this header first, and the templates between the two macros.
//
// Every header that the templates use is included here, before the target changes. Otherwise the
// linker could give the whole program a copy of a shared inline function that needs the wider set.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#include "base/simd.h"
#include "kernels/cpu/vector/routines.h"

#define OARLOCK_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define OARLOCK_BEGIN_TARGET(features) \
  OARLOCK_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define OARLOCK_END_TARGET OARLOCK_PRAGMA(clang attribute pop)
#else
#define OARLOCK_BEGIN_TARGET(features) \
  OARLOCK_PRAGMA(GCC push_options) OARLOCK_PRAGMA(GCC target(features))
#define OARLOCK_END_TARGET OARLOCK_PRAGMA(GCC pop_options)
#endif

// For a loop over registers, which must be unrolled for an array to stay in them.
#define OARLOCK_UNROLLED OARLOCK_PRAGMA(GCC unroll 16)
