#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "base/thread_pool.h"

namespace oarlock {

// Finds the positions that pass a test, on a pool's threads. It keeps its memory from call to call.
// Not thread-safe.
class Picker {
 public:
  // Those of [0, count), in order. They last until the next call.
  template <typename Test>
  std::span<const uint32_t> Pick(size_t count, ThreadPool& pool, Test passes) {
    const size_t parts = std::clamp<size_t>(count / kPositionsPerTask, 1, pool.threads());
    if (positions_.size() < count) positions_.resize(count);
    ends_.resize(parts);
    pool.Run(static_cast<int>(parts), [&](int part, int) {
      const Range own = Range::Part(count, parts, part);
      uint32_t* end = positions_.data() + own.begin;
      for (size_t i = own.begin; i < own.end; ++i) {  // With no branch, as none can be predicted.
        *end = static_cast<uint32_t>(i);
        end += static_cast<size_t>(passes(i));
      }
      ends_[part] = end;
    });
    uint32_t* end = ends_[0];
    for (size_t part = 1; part < parts; ++part) {
      uint32_t* begin = positions_.data() + Range::Part(count, parts, part).begin;
      end = std::shift_left(end, ends_[part], begin - end);
    }
    return {positions_.data(), end};
  }

 private:
  static constexpr size_t kPositionsPerTask = 4096;

  std::vector<uint32_t> positions_;
  std::vector<uint32_t*> ends_;  // Of each part's positions.
};

}  // namespace oarlock
