#include "table/row_encoding.h"

#include <algorithm>

#include "base/half.h"
#include "base/simd.h"
#include "kernels/portable/number.h"

namespace oarlock {
namespace {

constexpr float kLargestHalf = 65504;
constexpr float kLargestByte = 127;

}  // namespace

size_t EncodedBytes(RowEncoding encoding, size_t width) {
  if (encoding == pb::ExportedTable::INT8) return sizeof(float) + width;
  return width * (encoding == pb::ExportedTable::FP16 ? sizeof(uint16_t) : sizeof(float));
}

Status EncodeRow(RowEncoding encoding, const float* weights, size_t width, char* to) {
  float largest = 0;
  for (size_t i = 0; i < width; ++i) largest = std::max(largest, std::abs(weights[i]));
  if (encoding == pb::ExportedTable::FP16) {
    if (largest > kLargestHalf) return Mistake("a weight of ", largest, " is too large for fp16");
    for (size_t i = 0; i < width; ++i) {
      const uint16_t half = portable::ToHalf(weights[i]);
      std::memcpy(to + i * sizeof(half), &half, sizeof(half));
    }
  } else if (encoding == pb::ExportedTable::INT8) {
    const float step = largest / kLargestByte;
    std::memcpy(to, &step, sizeof(step));
    for (size_t i = 0; i < width; ++i) {
      const float steps =
          step > 0 ? std::clamp(std::rint(weights[i] / step), -kLargestByte, kLargestByte) : 0;
      to[sizeof(step) + i] = static_cast<char>(static_cast<int8_t>(steps));
    }
  } else {
    std::memcpy(to, weights, width * sizeof(float));
  }
  return OkStatus();
}

OARLOCK_CLONED void DecodeRow(RowEncoding encoding, const char* from, size_t width,
                              float* weights) {
  if (encoding == pb::ExportedTable::FP16) {
    for (size_t i = 0; i < width; ++i) {
      uint16_t half = 0;
      std::memcpy(&half, from + i * sizeof(half), sizeof(half));
      weights[i] = Fp16::ToFloat(half);
    }
  } else if (encoding == pb::ExportedTable::INT8) {
    float step = 0;
    std::memcpy(&step, from, sizeof(step));
    for (size_t i = 0; i < width; ++i) {
      weights[i] = static_cast<float>(static_cast<int8_t>(from[sizeof(step) + i])) * step;
    }
  } else {
    simd::Scale(weights, reinterpret_cast<const float*>(from), 1, width);
  }
}

}  // namespace oarlock
