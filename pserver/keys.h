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

// Tells for each of `has_rows`, which may be empty, whether that key has a row.
inline void MarkFound(std::span<const uint32_t> rows, std::span<uint8_t> has_rows) {
  for (size_t i = 0; i < has_rows.size(); ++i) has_rows[i] = rows[i] != 0 ? 1 : 0;
}

}  // namespace oarlock
