#pragma once

#include <string>
#include <vector>

#include "base/storage.h"
#include "engine/plan/model_plan.h"
#include "kernels/optimizer.h"

namespace oarlock {

class PartWriter;

// All dense parameters in one array, and their optimizer state in another.
struct DenseState {
  // A parameter as the optimizer sees it: a matrix whose rows are its last axis.
  struct Matrix {
    std::string name;
    int64_t rows;
    int64_t width;
    int64_t state_width;
    size_t weights_offset;
    size_t state_offset;
    std::optional<float> momentum;  // As in DensePlacement.

    Range all_rows() const { return {0, static_cast<size_t>(rows)}; }
    Update Own(const Update& update) const {
      return momentum ? update.ForRunningMean(*momentum) : update;
    }
  };

  std::vector<Matrix> matrices;
  std::vector<float> weights;
  std::vector<float> state;

  // From the manifest's parts or, if it has none, from its startup program.
  static StatusOr<DenseState> Load(const OpRegistry& registry, const ModelPlan& plan,
                                   Storage& storage, const std::string& checkpoint_dir,
                                   const pb::Manifest& manifest);

  // Updates some rows of `matrix`, whose whole gradient lies at `gradient`. Threads may update
  // different rows at once.
  void Apply(const Update& update, const Matrix& matrix, Range rows, const float* gradient);
  void Write(Range parameters, PartWriter& writer) const;
};

}  // namespace oarlock
