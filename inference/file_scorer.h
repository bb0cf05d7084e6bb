#pragma once

#include <absl/functional/function_ref.h>

#include "base/thread_pool.h"
#include "data/layout.h"
#include "inference/predictor.h"

namespace oarlock {

// Receives the next rows of a file, and the predictions for the good ones.
using ScoreSink = absl::FunctionRef<Status(const Batch&, std::span<const float>)>;

// The settings to find a scored file's layout with. The predictor must have a recipe.
pb::DataConfig ScoringData(const Predictor& predictor);

// The predictions do not depend on the number of threads.
Status ScoreFile(const Predictor& predictor, Storage& storage, const std::string& path,
                 const Layout& layout, ThreadPool& pool, ScoreSink sink);

}  // namespace oarlock
