// Seeded random numbers that are the same on every platform, which <random>'s distributions are
// not. Row order and first weights depend on them: none may change.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>

namespace oarlock {

// The SplitMix64 finalizer: a bijection whose every output bit depends on every input bit.
constexpr uint64_t Mix64(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

// SplitMix64. It is a value, and not thread-safe.
class Random {
 public:
  // Each list of seeds gives an independent stream.
  constexpr Random(std::initializer_list<uint64_t> seeds) {
    for (const uint64_t seed : seeds) state_ = Next() ^ seed;
  }

  constexpr uint64_t Next() { return Mix64(state_ += kGamma); }
  // As `count` calls of Next.
  constexpr void Skip(uint64_t count) { state_ += count * kGamma; }

  // In [0, bound).
  uint64_t Below(uint64_t bound) {
    return static_cast<uint64_t>((static_cast<__uint128_t>(Next()) * bound) >> 64);
  }

  // In [low, high).
  constexpr float Uniform(float low, float high) {
    return low + (high - low) * (static_cast<float>(Next() >> 40) * 0x1p-24F);
  }

  template <typename T>
  void Shuffle(std::span<T> items) {
    for (size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[Below(left)]);
    }
  }

 private:
  static constexpr uint64_t kGamma = 0x9E3779B97F4A7C15;

  uint64_t state_ = 0;
};

}  // namespace oarlock
