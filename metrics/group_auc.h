#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/status.h"
#include "proto/data.pb.h"

namespace oarlock {

// The mean of each group's own AUC, weighted by its rows' weights, in bounded memory. Past
// `most_rows`, it keeps only the groups whose low bits are zero, with as few such bits as it must.
// So the result does not depend on the order of the rows, or on how they were divided.
//
// It is a value, and not thread-safe. A failed Merge changes nothing.
class GroupAuc {
 public:
  explicit GroupAuc(size_t most_rows = size_t{1} << 21) : most_rows_(most_rows) {}

  // `group` must be a hash.
  void Add(uint64_t group, float prediction, bool positive, float weight = 1);
  Status Merge(const pb::GroupAucState& other);
  pb::GroupAucState State() const;

  // None unless a group has both classes, and every prediction is a number.
  std::optional<double> Value() const;

 private:
  struct Row {
    uint64_t group;
    float prediction;
    bool positive;
    float weight;
  };

  bool Keeps(uint64_t group) const;
  void Keep(Row row);
  void DropABit();

  size_t most_rows_;
  int dropped_bits_ = 0;
  std::vector<Row> rows_;
};

}  // namespace oarlock
