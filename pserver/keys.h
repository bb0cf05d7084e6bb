#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace oarlock {

// Distinct keys of one table, with their rows' numbers, which are 0 for keys with no row.
struct Keys {
  // Leaves the rows' numbers to be found.
  void Assign(std::span<const uint64_t> new_keys, std::span<const uint32_t> new_features) {
    keys.assign(new_keys.begin(), new_keys.end());
    features.assign(new_features.begin(), new_features.end());
    rows.resize(keys.size());
  }
  void Resize(size_t count) {
    keys.resize(count);
    features.resize(count);
    rows.resize(count);
  }
  size_t size() const { return keys.size(); }

  std::vector<uint64_t> keys;
  std::vector<uint32_t> features;
  std::vector<uint32_t> rows;
};

}  // namespace oarlock
