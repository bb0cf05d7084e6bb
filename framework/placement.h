// Where a program's parameters live in a cluster.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "framework/program.h"

namespace oarlock {

// A parameter that lookups mark is_distributed. It lives on the pservers; a trainer pulls the rows
// of a batch and pushes their gradient as selected rows.
struct TablePlacement {
  std::string name;
  int width = 0;
  Names key_feeds;
};

// Any other parameter. Each trainer holds a copy, and its gradient is all-reduced.
struct DensePlacement {
  std::string name;
  Shape shape;
  // Set for a running statistic, which has no gradient and moves towards each step's statistic.
  std::optional<float> momentum;
};

// The local devices of each trainer, if the program has a place list.
struct Places {
  std::string kind;  // Of device; empty for any.
  int count = 0;     // 0 for any.
};

// Both lists are sorted by name.
struct Placement {
  std::vector<TablePlacement> tables;
  std::vector<DensePlacement> dense;
  Places places;

  // Whether some op takes statistics of its batch. The lanes must then be run one by one.
  bool measures_batches() const {
    return std::ranges::any_of(
        dense, [](const DensePlacement& each) { return each.momentum.has_value(); });
  }
};

bool IsTableLookup(const pb::OpDesc& op);
// The op's definition if, with its attributes, it takes statistics of its batch. Otherwise null.
const OpDef* IfMeasuresBatch(const OpRegistry& registry, const pb::OpDesc& op);

// Takes a forward program as it was built, before any fusion.
StatusOr<Placement> PlanPlacement(const OpRegistry& registry, const pb::ProgramDesc& program);

}  // namespace oarlock
