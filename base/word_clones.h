// As OARLOCK_CLONED in simd.h, for loops over 64-bit words. It adds a clone for AVX-512, which
// alone multiplies vectors of those.
#pragma once

#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define OARLOCK_CLONED_FOR_WORDS \
  __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define OARLOCK_CLONED_FOR_WORDS
#endif
