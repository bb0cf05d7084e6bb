#pragma once

#include <type_traits>

#include "base/simd.h"

namespace oarlock {

// Calls body(width), with the listed widths as constants so that its loops unroll.
template <int... kWidths, typename Width, typename Body>
OARLOCK_INLINE void WithWidth(Width width, Body body) {
  if (!((width == kWidths && (body(std::integral_constant<Width, kWidths>()), true)) || ...))
    body(width);
}

}  // namespace oarlock
