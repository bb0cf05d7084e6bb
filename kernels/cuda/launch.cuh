// Every hand-written kernel is a function of one index, which writes what no other index does. So
// none needs atomics or shared memory, results do not depend on timing, and the tests compile the
// same sources for the host.
#pragma once

#include <algorithm>
#include <array>

#include "kernels/cuda/kernels.h"
#include "kernels/scalar_math.h"

#if !defined(__CUDACC__)
#include "kernels/cuda/host_launch.h"
#endif

namespace oarlock::cuda {

#if defined(__CUDACC__)
// __grid_constant__ lets a body index the arrays that it captured without copying them first.
template <typename Body>
__global__ void ForEachIndex(int64_t count, const __grid_constant__ Body body) {
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += threads) body(i);
}
#endif

// Queues body(i) for each i in [0, count).
template <typename Body>
Status Launch(CudaDevice& device, int64_t count, Body body) {
  if (count == 0) return OkStatus();
  OARLOCK_TRY(device.Select());
#if defined(__CUDACC__)
  constexpr int64_t kThreads = 256;
  constexpr int64_t kMostBlocks = 1 << 20;
  const auto blocks =
      static_cast<unsigned>(std::min((count + kThreads - 1) / kThreads, kMostBlocks));
  ForEachIndex<<<blocks, kThreads, 0, device.compute().get()>>>(count, body);
  return Check(cudaGetLastError(), "a launch");
#else
  return Check(LaunchOnHost(device.compute().get(), count, body), "a launch");
#endif
}

template <typename Body>
Status Launch(const OpContext& op, int64_t count, Body body) {
  return Launch(DeviceOf(op), count, body);
}

// Calls use(k, read(k)) for each k in [0, count), in order. It reads kInFlight values before it
// uses any: a thread that waits for one value at a time leaves half of the memory's speed unused.
template <int kInFlight, typename Read, typename Use>
OARLOCK_KERNEL inline void ReadThenUse(int64_t count, Read read, Use use) {
  for (int64_t first = 0; first < count; first += kInFlight) {
    std::array<decltype(read(first)), kInFlight> values;
    // Reading the last one again is cheaper than a branch.
    for (int k = 0; k < kInFlight; ++k) values[k] = read(std::min(first + k, count - 1));
    for (int k = 0; k < kInFlight; ++k) {
      if (first + k < count) use(first + k, values[k]);
    }
  }
}

// An index of a launch that stands for one column of a few rows, which it reads together.
struct Stack {
  static constexpr int kRows = 4;

  static int64_t Count(int64_t rows, int64_t columns) {
    return (rows + kRows - 1) / kRows * columns;
  }
  OARLOCK_KERNEL Stack(int64_t index, int64_t all_rows, int64_t columns)
      : first_row(index / columns * kRows),
        rows(std::min(all_rows - first_row, int64_t{kRows})),
        column(index % columns) {}

  // Calls use(row, read(row)) for each of its rows.
  template <typename Read, typename Use>
  OARLOCK_KERNEL void ForEachRow(Read read, Use use) const {
    ReadThenUse<kRows>(
        rows, [&](int64_t k) { return read(first_row + k); },
        [&](int64_t k, const auto& value) { use(first_row + k, value); });
  }

  int64_t first_row;
  int64_t rows;
  int64_t column;
};

template <typename T, typename Value>
struct MatrixWriter {
  OARLOCK_KERNEL void operator()(int64_t i) const {
    const Stack stack(i, rows, columns);
    stack.ForEachRow([&](int64_t row) { return value(row, stack.column); },
                     [&](int64_t row, T result) { out[row * columns + stack.column] = result; });
  }
  T* out;
  int64_t rows;
  int64_t columns;
  Value value;
};

// Writes value(row, column) to each element of `out`. Of `out`, `value` may read only that element.
template <typename T, typename Value>
Status WriteMatrix(CudaDevice& device, T* out, int64_t rows, int64_t columns, Value value) {
  return Launch(device, Stack::Count(rows, columns),
                MatrixWriter<T, Value>{out, rows, columns, value});
}

// The first position in [0, count) whose value is not below `wanted`, or `count`.
template <typename T>
OARLOCK_ANYWHERE int64_t LowerBound(const T* sorted, int64_t count, int64_t wanted) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = (low + count) / 2;
    if (static_cast<int64_t>(sorted[middle]) < wanted) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

}  // namespace oarlock::cuda
