#pragma once

#include <cstdint>
#include <span>

#include "base/simd.h"
#include "table/row_decay.h"
#include "table/row_record.h"

namespace oarlock {

enum class WeightFormat : uint8_t { kFp32, kFp16, kBf16 };

// How much a key has been trained.
struct RowUse {
  uint32_t steps = 0;  // That had the key. It stays at its largest value.
  uint32_t last = 0;   // The job's steps at the end of the last of them, modulo 2^32.

  void Count(int64_t job_steps) {
    *this = {steps + (steps < UINT32_MAX ? 1 : 0), static_cast<uint32_t>(job_steps)};
  }
  uint32_t IdleSteps(int64_t job_steps) const { return static_cast<uint32_t>(job_steps) - last; }
};

// What follows a record's header: the weights, padded to 4 bytes; the optimizer's state; the
// decay's stamp, if it has one; and the use, if that is tracked. It never changes, so any
// thread may use it.
class RowLayout {
 public:
  RowLayout() = default;
  RowLayout(int width, WeightFormat format, int64_t state_floats, RowDecay decay, bool tracks_use);

  int width() const { return width_; }
  WeightFormat format() const { return format_; }
  const RowDecay& decay() const { return decay_; }
  bool tracks_use() const { return tracks_use_; }
  size_t record_bytes() const { return use_offset_ + (tracks_use_ ? sizeof(RowUse) : 0); }
  // From the record's start, all that ReadWeights needs.
  size_t read_bytes() const { return decay_.is_on() ? use_offset_ : state_offset_; }
  bool operator==(const RowLayout&) const = default;

  // The stamp is the end of it.
  std::span<float> State(char* record) const {
    return {reinterpret_cast<float*>(record + state_offset_),
            reinterpret_cast<float*>(record + use_offset_)};
  }
  std::span<const float> State(const char* record) const {
    return State(const_cast<char*>(record));
  }
  RowUse& Use(char* record) const { return *reinterpret_cast<RowUse*>(record + use_offset_); }
  RowUse Use(const char* record) const { return Use(const_cast<char*>(record)); }

  // As RowDecay's.
  float DecayFactor(const char* record, int64_t steps) const {
    return decay_.Factor(record + use_offset_, steps);
  }
  float StepsSinceUpdate(const char* record, int64_t steps) const {
    return static_cast<float>(RowDecay::StepsSince(record + use_offset_, steps));
  }
  void StampDecay(char* record, int64_t step) const { decay_.Stamp(record + use_offset_, step); }

  OARLOCK_INLINE void ReadWeights(const char* record, float factor, float* weights) const {
    const bool is_narrow = format_ != WeightFormat::kFp32;
    if (is_narrow) Widen(record, weights);
    simd::Scale(weights, is_narrow ? weights : RowRecord::Values(record), factor, width_);
  }
  // 16-bit weights round up or down at random, so that updates too small for them still count on
  // average. The chance comes from `seed`, the record's key, `step` and the element.
  void WriteWeights(const float* weights, uint64_t seed, int64_t step, char* record) const;

  bool IsFinite(const char* record) const;

 private:
  void Widen(const char* record, float* weights) const;

  int width_ = 0;
  WeightFormat format_ = WeightFormat::kFp32;
  RowDecay decay_;
  bool tracks_use_ = false;
  size_t state_offset_ = 0;
  size_t use_offset_ = 0;
};

}  // namespace oarlock
