#pragma once

#include <span>
#include <vector>

#include "engine/plan/lane_tree.h"
#include "pserver/merged_keys.h"

namespace oarlock {

// Adds up what the trainers push, in an order that depends only on their ranks. It keeps its
// scratch memory from call to call. Not thread-safe.
class SenderSum {
 public:
  // With `exact`, a sum of zero is positive. `pool` must outlive it.
  SenderSum(int senders, SumOrder order, bool exact, ThreadPool* pool);

  // `gradients` has each sender's rows, in the order of its keys. `sums` gets `width` values for
  // each of the keys, as they are laid out. Returns whether all of those are finite.
  bool SumRows(const MergedKeys& keys, std::span<const float* const> gradients, size_t width,
               std::span<float> sums);
  // Replaces each of the senders' arrays, which are of one size, with their sum.
  void SumDense(std::span<const std::span<float>> arrays) const;

 private:
  // Adds the rows of senders [first, end) to the partial sum `to`: from their pushes, or else from
  // the partial sum after `to`. Partial sum 0 is the total.
  struct Addition {
    int to;
    int first;
    int end;
    bool is_pushed;
  };

  SumOrder order_;
  bool exact_;
  ThreadPool* pool_;
  std::vector<Addition> additions_;
  std::vector<std::vector<float>> partial_;  // From number 1 on. Empty between calls.
};

}  // namespace oarlock
