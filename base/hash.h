// Hashes of bytes. Stored data depends on every function here: none may change.
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdint>
#include <string_view>

namespace oarlock {

inline uint64_t Hash64(std::string_view bytes, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

// A 128-bit hash of a set of byte strings: the sum of their hashes, so order does not matter.
struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  void Add(std::string_view bytes, uint64_t seed) {
    const XXH128_hash_t hash = XXH3_128bits_withSeed(bytes.data(), bytes.size(), seed);
    low += hash.low64;
    high += hash.high64;
  }
  bool operator==(const Digest&) const = default;
};

}  // namespace oarlock
