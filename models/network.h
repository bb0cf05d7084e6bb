#pragma once

#include <string>

#include "models/layers.h"

namespace oarlock {

using Widths = google::protobuf::RepeatedField<int32_t>;

// Hidden layers of these widths, named `prefix`0, `prefix`1 and so on. Each is a product, a bias or
// the model's batch norm, a ReLU, and the model's dropout. Returns the last, or `inputs` if there
// is none.
Names HiddenLayers(Layers& layers, const pb::ModelConfig& model, const std::string& prefix,
                   Names inputs, const Widths& widths);

// The sum of each sequence of `rows`, weighted by the softmax of scores. A ReLU network of these
// widths scores each row against the sequence's row of `query`.
std::string Attend(Layers& layers, const std::string& name, const std::string& query,
                   const std::string& rows, const Widths& widths);

}  // namespace oarlock
