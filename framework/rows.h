// How OpDef::couples_rows is told where the batch is.
//
// It is asked about an op whose shapes were inferred for a batch of a definite size, and of which
// some input holds the batch. Such an input has the batch's rows along its first axis, each as one
// or more of its own rows, and is marked with their number. Moving them to another axis counts as
// coupling them, as the next op would.
#pragma once

#include "framework/tensor.h"

namespace oarlock {

// The numbers of rows that a program is checked with. They are primes, so that a shape which does
// not keep them whole shows it.
inline constexpr int64_t kExampleRows = 1009;
inline constexpr int64_t kListRows = 1013;  // The values of all examples' lists.
inline constexpr int64_t kStepRows = 1019;  // The lists that still run in a step of a recurrence.

// The mark is the height, which otherwise only selected rows have.
inline void MarkRows(Tensor& tensor, int64_t rows) { tensor.height = rows; }
inline int64_t MarkedRows(const Tensor& tensor) {
  return tensor.kind == VarKind::kSelectedRows ? 0 : tensor.height;
}
inline bool HasRows(const Tensor& tensor) { return MarkedRows(tensor) > 0; }

}  // namespace oarlock
