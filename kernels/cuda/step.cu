// The kernels of a step that are no ops.
#include <bit>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/sort.h"

namespace oarlock::cuda {
namespace {

template <typename Rule>
Status ApplyRule(CudaDevice& device, UpdateSettings settings, int64_t rows, int64_t width,
                 const float* gradient, float* weights, float* state) {
  const int64_t state_width = Rule::kSlots * width + Rule::kScalars;
  if constexpr (Rule::kScalars > 0) {
    return Launch(device, rows, [=] OARLOCK_KERNEL(int64_t row) {
      Rule::Row(settings, width, gradient + row * width, weights + row * width,
                state + row * state_width);
    });
  } else {
    return Launch(device, rows * width, [=] OARLOCK_KERNEL(int64_t i) {
      Rule::Element(settings, settings.Regularize(gradient[i], weights[i]), weights[i],
                    state + i / width * state_width + i % width, width);
    });
  }
}

// Selected rows in the order of their ids, and of their positions where ids are equal.
struct SortedRows {
  OARLOCK_KERNEL float Sum(int64_t begin, int64_t end, int64_t column) const {
    float sum = 0;
    ReadThenUse<4>(
        end - begin, [&](int64_t k) { return values[positions[begin + k] * width + column]; },
        [&](int64_t, float value) { sum += value; });
    return sum;
  }

  const uint32_t* ids;
  const uint32_t* positions;
  const float* values;
  int64_t width;
};

StatusOr<SortedRows> Sort(CudaDevice& device, const Tensor& selected, Arena& scratch) {
  const int64_t count = selected.shape[0];
  const int64_t height = selected.height;
  const int64_t* row_ids = selected.row_ids;
  OARLOCK_ASSIGN(uint32_t* ids, scratch.Take<uint32_t>(count));
  OARLOCK_ASSIGN(uint32_t* positions, scratch.Take<uint32_t>(count));
  OARLOCK_TRY(Launch(device, count, [=] OARLOCK_KERNEL(int64_t i) {
    // An id outside the matrix sorts behind all others, where no row looks for it.
    ids[i] = static_cast<uint32_t>(row_ids[i] >= 0 && row_ids[i] < height ? row_ids[i] : height);
    positions[i] = static_cast<uint32_t>(i);
  }));
  OARLOCK_ASSIGN(uint32_t* sorted_ids, scratch.Take<uint32_t>(count));
  OARLOCK_ASSIGN(uint32_t* sorted_positions, scratch.Take<uint32_t>(count));
  size_t space_bytes = 0;
  const auto sort = [&](void* space) {
    return Check(SortPairs(space, space_bytes, ids, sorted_ids, positions, sorted_positions,
                           static_cast<int>(count),
                           static_cast<int>(std::bit_width(static_cast<uint64_t>(height))),
                           device.compute().get()),
                 "a sort");
  };
  OARLOCK_TRY(sort(nullptr));
  OARLOCK_ASSIGN(void* space, scratch.Allocate(space_bytes));
  OARLOCK_TRY(sort(space));
  return SortedRows{sorted_ids, sorted_positions, selected.floats(), selected.shape[1]};
}

}  // namespace

Status CudaDevice::Fill(float* values, int64_t count, float value) {
  return Launch(*this, count, [=] OARLOCK_KERNEL(int64_t i) { values[i] = value; });
}

Status CudaDevice::FlagNonFinite(const float* values, int64_t count, float* flag) {
  // Many indices may write the flag, but all write the same.
  return Launch(*this, count, [=] OARLOCK_KERNEL(int64_t i) {
    if (!std::isfinite(values[i])) *flag = 1;
  });
}

Status CudaDevice::CopyAndFlag(float* to, const float* values, int64_t count, float* flag) {
  return Launch(*this, count, [=] OARLOCK_KERNEL(int64_t i) {
    const float value = to[i] = values[i];
    if (!std::isfinite(value)) *flag = 1;
  });
}

Status CudaDevice::SumArrays(const float* values, int arrays, int64_t count, float* sums) {
  return Launch(*this, count, [=] OARLOCK_KERNEL(int64_t i) {
    float sum = values[i];
    for (int array = 1; array < arrays; ++array) sum += values[array * count + i];
    sums[i] = sum;
  });
}

// Each id's rows are one segment of the sorted rows. A common key's segment is most of the batch,
// so whole runs of kRun rows are summed first, all at once. Runs count from their segment's start:
// where a segment lies depends on how the keys were numbered, and so on the number of pservers.
Status CudaDevice::MergeRows(const Tensor& selected, float* matrix, Arena& scratch) {
  constexpr int64_t kRun = 64;
  const int64_t count = selected.shape[0];
  const int64_t width = selected.shape[1];
  if (count == 0 || selected.height == 0) return Fill(matrix, selected.height * width, 0);
  if (std::max(count, selected.height) > INT32_MAX) {
    return Mistake("a GPU merges at most 2^31 - 1 rows of a gradient; lower train.batch_size");
  }
  OARLOCK_ASSIGN(const SortedRows rows, Sort(*this, selected, scratch));
  OARLOCK_ASSIGN(int64_t* starts, scratch.Take<int64_t>(selected.height + 1));
  OARLOCK_TRY(Launch(*this, selected.height + 1, [=] OARLOCK_KERNEL(int64_t id) {
    starts[id] = LowerBound(rows.ids, count, id);
  }));
  // The sum of the run that starts at row r has place r / kRun, which no other run can have.
  OARLOCK_ASSIGN(float* runs, scratch.Take<float>(count / kRun * width));
  const int64_t height = selected.height;
  OARLOCK_TRY(Launch(*this, count / kRun * width, [=] OARLOCK_KERNEL(int64_t i) {
    const int64_t inside = i / width * kRun + kRun - 1;
    const int64_t id = rows.ids[inside];
    if (id == height) return;
    const int64_t begin = inside - (inside - starts[id]) % kRun;
    if (begin + kRun <= starts[id + 1]) runs[i] = rows.Sum(begin, begin + kRun, i % width);
  }));
  return Launch(*this, height * width, [=] OARLOCK_KERNEL(int64_t i) {
    const int64_t column = i % width;
    const int64_t end = starts[i / width + 1];
    const int64_t begin = starts[i / width];
    const int64_t whole_runs = (end - begin) / kRun;
    float sum = 0;
    ReadThenUse<8>(
        whole_runs, [&](int64_t k) { return runs[(begin / kRun + k) * width + column]; },
        [&](int64_t, float value) { sum += value; });
    matrix[i] = sum + rows.Sum(begin + whole_runs * kRun, end, column);
  });
}

Status CudaDevice::Apply(const Update& update, int64_t rows, int64_t width, const float* gradient,
                         float* weights, float* state) {
  return VisitRule(update.rule, [&](auto rule) {
    return ApplyRule<decltype(rule)>(*this, update.settings, rows, width, gradient, weights, state);
  });
}

}  // namespace oarlock::cuda
