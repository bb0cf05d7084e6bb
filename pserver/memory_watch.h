#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/memory.h"

namespace oarlock {

using MemoryReader = std::function<std::vector<MemoryLimit>()>;

// Tells when a pserver's tables have grown so near a limit that only the room to save them is left.
// It reads the limits only after the tables have grown by a part of what was spare, so a step
// seldom pays for it, and tables that do not grow never stop a job. Not thread-safe.
class MemoryWatch {
 public:
  struct Job {
    int pservers = 1;
    int steps_to_stop = 2;  // That may still be applied after a shortage was found.
  };

  // It never finds a shortage.
  MemoryWatch() = default;
  // `table_bytes` is what the tables have now.
  MemoryWatch(MemoryReader read, Job job, int64_t table_bytes);

  // Call it after each step. `copied_bytes` is what a save in progress holds beside the tables.
  void NoteStep(int64_t table_bytes, int64_t copied_bytes);

  // In words; empty if there is none. A shortage lasts.
  const std::string& shortage() const { return shortage_; }
  // How much memory may be faulted in ahead of the rows.
  int64_t ahead_bytes() const { return ahead_bytes_; }

 private:
  MemoryReader read_;
  Job job_;
  int64_t table_bytes_ = 0;
  int64_t check_at_bytes_ = INT64_MAX;
  int64_t ahead_bytes_ = 0;
  std::string shortage_;
};

}  // namespace oarlock
