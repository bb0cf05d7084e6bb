#pragma once

#include <vector>

#include "engine/step/distinct_keys.h"

namespace oarlock {

struct ModelPlan;

// Turns parsed rows into a step's input. The rows come in parts, which it owns. Fill each part and
// call Number on it, and then call Join. Different threads may fill and number different parts.
class InputPlanner {
 public:
  // `plan` must outlive the planner. Keys are grouped by their owners in `tablets`.
  InputPlanner(const ModelPlan* plan, const TabletMap& tablets, int parts = 1);

  int parts() const { return static_cast<int>(parts_.size()); }
  Batch& part(int index) { return parts_[index].batch; }
  // The part's keys are lost.
  void Number(int index);
  // Fills all of `input` but its step. With more than one part, it uses `pool` at low priority.
  void Join(ThreadPool& pool, StepInput& input);

 private:
  struct alignas(64) Part {
    Batch batch;
    std::vector<std::span<const uint32_t>> positions;  // By feature.
  };

  void Write(int index, StepInput& input);

  const ModelPlan* plan_;
  std::vector<Part> parts_;
  std::vector<const Batch*> batches_;  // In parts_.
  std::vector<DistinctKeys> tables_;
};

}  // namespace oarlock
