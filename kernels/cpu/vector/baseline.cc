// The vectors that every processor of the architecture has: SSE2 on x86-64, and NEON on ARM.
#if defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "kernels/cpu/vector/all.h"

namespace oarlock::cpu {
namespace {

struct Baseline {
  using Floats = float __attribute__((vector_size(16)));
  static constexpr std::string_view kName = "baseline";
  static constexpr int kLanes = 4;

#if defined(__aarch64__)
  static constexpr int kRegisters = 32;
  OARLOCK_INLINE static Floats MulAdd(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
#else
  static constexpr int kRegisters = 16;
  OARLOCK_INLINE static Floats MulAdd(Floats a, Floats b, Floats c) { return a * b + c; }
#endif

  OARLOCK_INLINE static Floats LoadFirst(const float* from, int64_t count) {
    if (count == kLanes) return Floats{from[0], from[1], from[2], from[3]};
    return Floats{from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
  }
  OARLOCK_INLINE static void StoreFirst(float* to, Floats floats, int64_t count) {
    to[0] = floats[0];
    if (count > 1) to[1] = floats[1];
    if (count > 2) to[2] = floats[2];
    if (count > 3) to[3] = floats[3];
  }
};

}  // namespace

VectorRoutines BaselineRoutines() { return vector::kRoutines<Baseline>; }

}  // namespace oarlock::cpu
