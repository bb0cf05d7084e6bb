// Vector code for short rows of floats, whose length is known only at run time.
//
// A function marked OARLOCK_CLONED is compiled for plain x86-64, for AVX2 and for AVX-512, and the
// loader picks one. The helpers are inlined into it. The build forbids the compiler to fuse
// multiplications with additions, so all clones round alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define OARLOCK_CLONED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define OARLOCK_CLONED
#endif
#define OARLOCK_INLINE inline __attribute__((always_inline))

namespace oarlock::simd {

// In a using declaration, Clang would drop the alignment.
typedef float Four __attribute__((vector_size(4 * sizeof(float)), aligned(4), may_alias));

// to[i] = value(i) for 16 floats, which each clone makes of its own widest vectors. A vector type
// of that size would go through the stack where the registers are narrower.
template <typename Value>
OARLOCK_INLINE void SetSixteen(float* to, Value value) {
  float values[16];
#pragma GCC unroll 16
  for (size_t i = 0; i < 16; ++i) values[i] = value(i);
#pragma GCC unroll 16
  for (size_t i = 0; i < 16; ++i) to[i] = values[i];
}

// to = from * scale. With a scale of 1 this is a copy that, unlike memcpy, stays inline.
OARLOCK_INLINE void Scale(float* to, const float* from, float scale, size_t count) {
  size_t i = 0;
  for (; i + 16 <= count; i += 16) {
    SetSixteen(to + i,
               [=](size_t k) __attribute__((always_inline)) { return from[i + k] * scale; });
    asm("");  // Keeps the compiler from building vector code across passes.
  }
  for (; i + 4 <= count; i += 4)
    *reinterpret_cast<Four*>(to + i) = *reinterpret_cast<const Four*>(from + i) * scale;
  for (; i < count; ++i) {
    to[i] = from[i] * scale;
    asm("");  // Keeps the compiler from building vector code for a tail this short.
  }
}

// to += from.
OARLOCK_INLINE void Add(float* to, const float* from, size_t count) {
  size_t i = 0;
  for (; i + 16 <= count; i += 16) {
    SetSixteen(to + i,
               [=](size_t k) __attribute__((always_inline)) { return to[i + k] + from[i + k]; });
    asm("");
  }
  for (; i + 4 <= count; i += 4)
    *reinterpret_cast<Four*>(to + i) += *reinterpret_cast<const Four*>(from + i);
  for (; i < count; ++i) {
    to[i] += from[i];
    asm("");
  }
}

OARLOCK_INLINE void Prefetch(const void* address, size_t bytes) {
  const char* first = static_cast<const char*>(address);
  for (size_t offset = 0; offset < bytes; offset += 64) __builtin_prefetch(first + offset);
  __builtin_prefetch(first + bytes - 1);
}

// For long arrays.
bool AllFinite(const float* values, size_t count);
void Accumulate(float* to, const float* from, size_t count);
// Copies, and makes negative zeros positive: which of the two a sum gives depends on its grouping.
// `to` may be `from`.
void CopyPlusZero(float* to, const float* from, size_t count);

}  // namespace oarlock::simd
