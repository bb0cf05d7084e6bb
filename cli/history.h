// The commands that mark a job's checkpoints and go back to them: see commands.h.
#pragma once

#include <string>

#include "base/status.h"

namespace oarlock {

struct TagOptions {
  std::string address;
  std::string name;  // Without one, it lists the checkpoints.
  bool remove = false;
};
StatusOr<int> TagCommand(const TagOptions& options);

StatusOr<int> RewindCommand(const std::string& address);

}  // namespace oarlock
