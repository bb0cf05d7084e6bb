#pragma once

#include <optional>
#include <string>

#include "data/features/side_table.h"
#include "proto/export.pb.h"

namespace oarlock {

// The metadata `oarlock.recipe`, as docs/guides/onnx.md describes it. Nothing if its text is not
// UTF-8.
std::optional<std::string> RecipeJson(const pb::Export& origin, const SideTables& tables);

}  // namespace oarlock
