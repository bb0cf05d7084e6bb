// Running a block on values that a test holds.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/random.h"
#include "framework/program.h"

namespace oarlock {

struct Value {
  Shape shape;
  std::vector<float> floats;
  std::vector<int64_t> ints;
  bool is_int = false;
  std::vector<int64_t> offsets;  // Of its sequences, if it has any.

  Tensor View() const;
};
using Values = std::map<std::string, Value>;

// From [-1, 1], and not near 0, where ReLU has its kink.
Value RandomFloats(Random& random, const Shape& shape);
// Sequences of ids below `height`.
Value RandomIds(Random& random, int64_t sequences, int64_t height, int64_t shortest = 0,
                int64_t longest = 3);

// Declares each value: floats as parameters, and ids as plain persistable variables.
pb::ProgramDesc ProgramWith(const Values& values);

// Feeds and parameters both come from `inputs`. Selected rows come back as the matrix they stand
// for.
StatusOr<Values> RunProgram(const OpRegistry& registry, const pb::ProgramDesc& program,
                            const Values& inputs, const Names& fetches);

}  // namespace oarlock
