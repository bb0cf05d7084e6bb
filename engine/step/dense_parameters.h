#pragma once

#include <span>

#include "engine/restore/dense_state.h"
#include "rpc/collective.h"

namespace oarlock {

// Owns a trainer's dense parameters and their optimizer state, on the devices where its runners
// read them. Not thread-safe. After a device has failed, the values are unknown.
class DenseParameters {
 public:
  virtual ~DenseParameters() = default;

  // Updates them with the gradients in `sums`, which are as GradientSummer::reduced gives them.
  virtual Status Apply(const Update& update, std::span<const Summand> sums) = 0;
  // For when they are updated elsewhere. `weights` are laid out as DenseState::weights.
  virtual Status SetWeights(std::span<const float> weights) = 0;
  // The present values, in host memory that is valid until they next change.
  virtual StatusOr<const DenseState*> Read() = 0;
};

}  // namespace oarlock
