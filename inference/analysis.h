// Named passes that make a stored program ready and fast to serve. Each keeps its results, up to
// float rounding.
#pragma once

#include <set>
#include <span>
#include <string>

#include "framework/analysis.h"
#include "inference/stored_model.h"

namespace oarlock {

struct Pass {
  std::string_view name;
  std::string_view doc;
  Status (*run)(Analysis&);
};
// In the order in which they run.
std::span<const Pass> ServingPasses();

struct PassOptions {
  std::set<std::string> skipped;  // An unknown name is an error.
  // If not empty, gets the program as Graphviz: as it came, and after each pass.
  std::string dump_folder;
};

struct PassReport {
  std::string name;
  bool changed = false;
  int ops = 0;  // In the first block, after the pass.
};

// First refuses a program whose fetches depend on unknown ops, and names them all. At the end the
// program has passed CheckProgram, and the weights are those that it reads.
StatusOr<std::vector<PassReport>> Analyze(const PassOptions& options, Analysis& analysis);

// The passes.

Status DropTrainingOps(Analysis& analysis);
Status FoldConstants(Analysis& analysis);
Status FoldBatchNorm(Analysis& analysis);
Status PlanMemory(Analysis& analysis);

}  // namespace oarlock
