#pragma once

#include "base/simd.h"
#include "kernels/cpu/gemm.h"
#include "kernels/ops/shape_checks.h"

// Promises that no pass of the next loop reads what another writes.
#if defined(__clang__)
#define OARLOCK_INDEPENDENT
#else
#define OARLOCK_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace oarlock::cpu {

// `flatten` puts the body into each clone.
template <typename Body>
OARLOCK_CLONED __attribute__((flatten)) void ForEachCell(int64_t rows, int64_t columns,
                                                         const Body& given) {
  // A copy, so that the compiler knows that no store changes it.
  const Body body = given;
  for (int64_t row = 0; row < rows && columns > 0; ++row) {
    OARLOCK_INDEPENDENT
    for (int64_t column = 0; column < columns; ++column) body(row, column);
  }
}

// Runs the kernels of kernels/portable as plain loops.
struct OnCpu {
  static constexpr std::string_view kKind = CpuDevice::kKind;

  template <typename Body>
  static Status Launch(const OpContext&, int64_t count, Body body) {
    for (int64_t i = 0; i < count; ++i) body(i);
    return OkStatus();
  }

  template <typename Body>
  static Status Grid(const OpContext&, int64_t rows, int64_t columns, Body body) {
    ForEachCell(rows, columns, body);
    return OkStatus();
  }

  static Status Multiply(const OpContext&, const Gemm& gemm) { return cpu::Multiply(gemm); }
  static Status SumMiddle(const OpContext& op, const float* values, Folded folded, float* out);
};

}  // namespace oarlock::cpu
