// What each key's declaration asks of its value. Every function takes the job or a part of it.
#pragma once

#include <cmath>
#include <string_view>

#include "settings/key.h"

namespace oarlock {

// Folds the case of names and trims them, and unsets each key that has its `off` value.
void Normalize(Section& section);

// Refuses the first value that is outside its key's range.
Status CheckRanges(Section& section, const std::string& prefix = "");

// Whether the key that `key` needs, if any, is in use. `section` holds `key`, and is part of `job`.
bool HasWhatItNeeds(const pb::Job& job, const Section& section, const KeyField& key);
// Refuses a key that is in use without the key that it needs. It unsets one that is merely set.
Status CheckNeeds(pb::Job& job);

// For a range that depends on other keys. NaN is in no range.
template <typename Number>
Status CheckRange(std::string_view key, Number value, double least, double most) {
  if (static_cast<double>(value) >= least && static_cast<double>(value) <= most) return OkStatus();
  const auto text = [](double bound) {
    return bound == std::floor(bound) ? WithCommas(static_cast<int64_t>(bound)) : Cat(bound);
  };
  return Mistake(key, " must be from ", text(least), " to ", text(most), ", not ", value);
}

}  // namespace oarlock
