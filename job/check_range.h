#pragma once

#include <cmath>
#include <string_view>

#include "base/status.h"

namespace oarlock {

// Of the setting `key`. NaN is in no range.
template <typename Number>
Status CheckRange(std::string_view key, Number value, double least, double most) {
  if (static_cast<double>(value) >= least && static_cast<double>(value) <= most) return OkStatus();
  const auto text = [](double bound) {
    return bound == std::floor(bound) ? WithCommas(static_cast<int64_t>(bound)) : Cat(bound);
  };
  return Mistake(key, " must be from ", text(least), " to ", text(most), ", not ", value);
}

}  // namespace oarlock
