#if defined(__x86_64__)

#include <immintrin.h>

#include "kernels/cpu/vector/target.h"

OARLOCK_BEGIN_TARGET("avx2,fma")
#include "kernels/cpu/vector/all.h"

namespace oarlock::cpu {
namespace {

struct Avx2 {
  using Floats = float __attribute__((vector_size(32)));
  static constexpr std::string_view kName = "avx2";
  static constexpr int kLanes = 8;
  static constexpr int kRegisters = 16;

  OARLOCK_INLINE static Floats MulAdd(Floats a, Floats b, Floats c) {
    return _mm256_fmadd_ps(a, b, c);
  }
  OARLOCK_INLINE static __m256i First(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
  OARLOCK_INLINE static Floats LoadFirst(const float* from, int64_t count) {
    return _mm256_maskload_ps(from, First(count));
  }
  OARLOCK_INLINE static void StoreFirst(float* to, Floats floats, int64_t count) {
    // Some processors take dozens of cycles for a masked store.
    if (count == kLanes) return _mm256_storeu_ps(to, floats);
    _mm256_maskstore_ps(to, First(count), floats);
  }
};

}  // namespace
}  // namespace oarlock::cpu
OARLOCK_END_TARGET

namespace oarlock::cpu {

VectorRoutines Avx2Routines() { return vector::kRoutines<Avx2>; }

}  // namespace oarlock::cpu

#endif
