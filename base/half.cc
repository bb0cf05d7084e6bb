#include "base/half.h"

namespace oarlock {

OARLOCK_CLONED uint16_t* Bf16::Pack(std::span<const float> values, uint16_t* halves) {
  for (const float value : values) *halves++ = Nearest(value);
  return halves;
}

OARLOCK_CLONED const uint16_t* Bf16::Unpack(const uint16_t* halves, std::span<float> values) {
  for (float& value : values) value = ToFloat(*halves++);
  return halves;
}

OARLOCK_CLONED void Bf16::RoundInPlace(std::span<float> values) {
  for (float& value : values) value = ToFloat(Nearest(value));
}

}  // namespace oarlock
