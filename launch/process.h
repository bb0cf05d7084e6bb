// Child processes and signals.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"

namespace oarlock {

// From now on SIGINT and SIGTERM wait for AwaitSignal. Call it before any thread starts.
void HoldSignals();
// Returns SIGINT or SIGTERM; or 0 after `seconds`, or sooner if a child ends.
int AwaitSignal(double seconds);

// Another run of this program. It has a process group of its own, so that Ctrl-C reaches only its
// parent, and it is killed when this object goes or the thread that started it ends.
class Child {
 public:
  // Its output is appended to `log_path`.
  static StatusOr<std::unique_ptr<Child>> Start(const std::vector<std::string>& arguments,
                                                const std::string& log_path);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  struct End {
    int exit_status = 0;
    int signal = 0;  // That killed it.
  };

  pid_t pid() const { return pid_; }
  // None while it lives.
  std::optional<End> Poll();
  void Signal(int signal);

 private:
  explicit Child(pid_t pid) : pid_(pid) {}

  pid_t pid_;
  std::optional<End> end_;
};

}  // namespace oarlock
