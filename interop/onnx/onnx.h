#pragma once

#include <string>

#include "inference/stored_model.h"

namespace oarlock {

// The bytes of an ONNX model that predicts as `model` does, which must come from OpenExport.
// docs/guides/onnx.md describes its inputs. What ONNX cannot hold is a Mistake that says why.
StatusOr<std::string> ToOnnx(const StoredModel& model);

}  // namespace oarlock
