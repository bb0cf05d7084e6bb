#include "engine/step/gradient_summer.h"

#include "base/simd.h"

namespace oarlock {

StepTotals StepTotals::Of(std::span<const float> dense_sums) {
  return Read(dense_sums.last(kFloats).data(),
              simd::AllFinite(dense_sums.data(), dense_sums.size()));
}

}  // namespace oarlock
