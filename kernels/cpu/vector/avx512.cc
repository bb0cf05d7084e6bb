#if defined(__x86_64__)

#include <immintrin.h>

#include "kernels/cpu/vector/target.h"

OARLOCK_BEGIN_TARGET("avx512f,avx2,fma")
#include "kernels/cpu/vector/all.h"

namespace oarlock::cpu {
namespace {

struct Avx512 {
  using Floats = float __attribute__((vector_size(64)));
  static constexpr std::string_view kName = "avx512";
  static constexpr int kLanes = 16;
  static constexpr int kRegisters = 32;

  OARLOCK_INLINE static Floats MulAdd(Floats a, Floats b, Floats c) {
    return _mm512_fmadd_ps(a, b, c);
  }
  OARLOCK_INLINE static __mmask16 First(int64_t count) { return (1U << count) - 1; }
  OARLOCK_INLINE static Floats LoadFirst(const float* from, int64_t count) {
    return _mm512_maskz_loadu_ps(First(count), from);
  }
  OARLOCK_INLINE static void StoreFirst(float* to, Floats floats, int64_t count) {
    _mm512_mask_storeu_ps(to, First(count), floats);
  }
};

}  // namespace
}  // namespace oarlock::cpu
OARLOCK_END_TARGET

namespace oarlock::cpu {

VectorRoutines Avx512Routines() { return vector::kRoutines<Avx512>; }

}  // namespace oarlock::cpu

#endif
