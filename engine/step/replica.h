#pragma once

#include <memory>
#include <vector>

#include "engine/step/dense_parameters.h"
#include "engine/step/gradient_summer.h"
#include "engine/step/runner_group.h"

namespace oarlock {

// One trainer's copy of the model. Each part uses only those above it.
struct Replica {
  std::vector<std::unique_ptr<Device>> devices;
  std::unique_ptr<DenseParameters> dense;
  std::unique_ptr<RunnerGroup> runners;
  std::unique_ptr<GradientSummer> summer;
};

// Runs on the threads of `pool`. The arguments must outlive the replica. With `exact`, a step is
// summed as engine/plan/lane_tree.h says.
StatusOr<std::unique_ptr<Replica>> MakeCpuReplica(const OpRegistry* registry, const ModelPlan* plan,
                                                  DenseState dense, ThreadPool* pool,
                                                  bool exact = false);

}  // namespace oarlock
