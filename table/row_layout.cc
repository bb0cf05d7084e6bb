#include "table/row_layout.h"

#include "base/half.h"
#include "base/random.h"

namespace oarlock {
namespace {

typedef uint16_t Half
    __attribute__((may_alias));  // NOLINT(modernize-use-using): for the attribute.

const Half* HalvesOf(const char* record) {
  return reinterpret_cast<const Half*>(record + RowRecord::kHeaderBytes);
}

template <typename Format>
OARLOCK_CLONED void WidenAll(const Half* __restrict halves, int width, float* __restrict weights) {
  for (int i = 0; i < width; ++i) weights[i] = Format::ToFloat(halves[i]);
}

template <typename Format>
OARLOCK_CLONED void RoundAll(const float* __restrict weights, int width, uint32_t seed,
                             Half* __restrict halves) {
  for (int i = 0; i < width; ++i) {
    uint32_t noise = seed + static_cast<uint32_t>(i) * 0x9E3779B9;
    noise = (noise ^ noise >> 16) * 0x85EBCA6B;
    noise = (noise ^ noise >> 13) * 0xC2B2AE35;
    halves[i] = Format::Round(weights[i], static_cast<uint16_t>(noise >> 16));
  }
  if (width % 2 != 0) halves[width] = 0;
}

}  // namespace

RowLayout::RowLayout(int width, WeightFormat format, int64_t state_floats, RowDecay decay,
                     bool tracks_use)
    : width_(width),
      format_(format),
      decay_(decay),
      tracks_use_(tracks_use),
      state_offset_(RowRecord::kHeaderBytes +
                    (format == WeightFormat::kFp32 ? width : (width + 1) / 2) * sizeof(float)),
      use_offset_(state_offset_ + (state_floats + decay.floats()) * sizeof(float)) {}

void RowLayout::Widen(const char* record, float* weights) const {
  (format_ == WeightFormat::kFp16 ? WidenAll<Fp16> : WidenAll<Bf16>)(HalvesOf(record), width_,
                                                                     weights);
}

void RowLayout::WriteWeights(const float* weights, uint64_t seed, int64_t step,
                             char* record) const {
  if (format_ == WeightFormat::kFp32) {
    std::copy_n(weights, width_, RowRecord::Values(record));
    return;
  }
  const auto chance = static_cast<uint32_t>(Mix64(Mix64(RowRecord::Key(record) ^ seed) + step));
  (format_ == WeightFormat::kFp16
       ? RoundAll<Fp16>
       : RoundAll<Bf16>)(weights, width_, chance, const_cast<Half*>(HalvesOf(record)));
}

bool RowLayout::IsFinite(const char* record) const {
  const std::span<const float> state = State(record);
  if (format_ == WeightFormat::kFp32)
    return simd::AllFinite(RowRecord::Values(record), width_ + state.size());
  const uint16_t exponent = format_ == WeightFormat::kFp16 ? Fp16::kInfinity : 0x7F80;
  uint16_t largest = 0;
  for (int i = 0; i < width_; ++i)
    largest = std::max<uint16_t>(largest, HalvesOf(record)[i] & exponent);
  return largest != exponent && simd::AllFinite(state.data(), state.size());
}

}  // namespace oarlock
