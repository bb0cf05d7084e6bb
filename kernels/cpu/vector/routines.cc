#include "kernels/cpu/vector/routines.h"

#include <vector>

namespace oarlock::cpu {

std::span<const VectorRoutines> SupportedRoutines() {
  // Never destroyed, as threads may still compute while the process exits.
  static const std::vector<VectorRoutines>* const supported = [] {
    auto* sets = new std::vector<VectorRoutines>;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
      if (__builtin_cpu_supports("avx512f")) sets->push_back(Avx512Routines());
      sets->push_back(Avx2Routines());
    }
#endif
    sets->push_back(BaselineRoutines());
    return sets;
  }();
  return *supported;
}

}  // namespace oarlock::cpu
