// Child processes and signals.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "base/status.h"

namespace oarlock {

// From now on SIGINT and SIGTERM wait for a StopSignal. Call it before any thread starts.
void HoldSignals();

// This process gets SIGTERM when the thread of `parent` that started it ends.
Status StopWithParent(pid_t parent);

// A request to stop. One request often comes as several signals, as tools signal both a process and
// its group; so only a SIGINT well after the first signal, a second Ctrl-C, asks for more haste.
// Await takes the signals from the whole process, so only one thread may wait, on one StopSignal.
class StopSignal {
 public:
  enum class Event : uint8_t { kNone, kStop, kStopAtOnce };

  // Waits for `seconds`, a signal, or the end of a child.
  Event Await(double seconds);
  // The first signal that came, or 0.
  int number() const { return number_; }

 private:
  int number_ = 0;
  double first_seconds_ = 0;
};

// The error that a process of this program stands for when it exits with 1, 2 or 4.
inline Status ErrorOfExit(int exit_status, std::string_view message) {
  if (exit_status == 4) return Error(StatusCode::kFailedPrecondition, message);
  return Error(exit_status == 2 ? StatusCode::kInvalidArgument : StatusCode::kInternal, message);
}

// How the last line of a process starts if it ends for lack of memory or threads.
inline constexpr std::string_view kShortageMark = "oarlock: out of ";

// A process that was started, here or on another host. This object owns it, and kills it when
// destroyed. Not thread-safe. Once the process has ended, Poll keeps giving that end, and a signal
// does nothing.
class Process {
 public:
  struct End {
    int exit_status = 0;
    int signal = 0;              // That killed it.
    bool lacked_memory = false;  // It is known that the kernel killed it for that.
  };

  virtual ~Process() = default;
  // 0 if it is on another host.
  virtual pid_t pid() const = 0;
  // None while it lives.
  virtual std::optional<End> Poll() = 0;
  virtual void Signal(int signal) = 0;
};

struct Command {
  std::string program;  // On the PATH. If it is empty, this program runs again.
  std::vector<std::string> arguments;
};

// It has a process group of its own, so that Ctrl-C reaches only its parent, and it is also killed
// when the thread that started it ends.
class Child final : public Process {
 public:
  struct Streams {
    int input = STDIN_FILENO;
    int output = STDOUT_FILENO;
    int errors = STDERR_FILENO;
  };
  // The caller keeps the descriptors. A program that cannot be run ends with status 127.
  static StatusOr<std::unique_ptr<Child>> Start(const Command& command, Streams streams);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() override;

  pid_t pid() const override { return pid_; }
  std::optional<End> Poll() override;
  void Signal(int signal) override;

 private:
  Child(pid_t pid, int64_t memory_kills) : pid_(pid), memory_kills_(memory_kills) {}

  pid_t pid_;
  int64_t memory_kills_;  // The kernel's count, before this child could add to it.
  bool was_killed_here_ = false;
  std::optional<End> end_;
};

// A run of a tool such as kubectl, with its input and output in memory. It owns the process. Not
// thread-safe. A tool that outlasts the timeout runs on until this object is destroyed.
class ToolRun {
 public:
  static StatusOr<ToolRun> Start(const Command& command, std::string_view input = "");
  // Its output. If it fails, the error is kUnavailable, with what it said.
  StatusOr<std::string> Finish(double timeout_seconds);

 private:
  explicit ToolRun(std::string program);

  std::string program_;
  Descriptor output_;
  Descriptor errors_;
  std::unique_ptr<Child> child_;
};

}  // namespace oarlock
