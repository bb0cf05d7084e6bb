#include "runtime/process.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cmath>
#include <csignal>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/storage.h"

namespace oarlock {
namespace {

sigset_t HeldSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGCHLD}) sigaddset(&signals, signal);
  // nohup ignores it, but a signal that is held would be delivered all the same.
  struct sigaction hangup{};
  if (sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
    sigaddset(&signals, SIGHUP);
  return signals;
}

// Empty if there is no such program.
std::string FindOnPath(const std::string& program) {
  const std::string folders = FromEnvironment({"PATH"});
  for (const auto folder : absl::StrSplit(folders, ':', absl::SkipEmpty())) {
    if (std::string path = Cat(folder, "/", program); access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
}

Descriptor MemoryFile() { return Descriptor(memfd_create("oarlock", MFD_CLOEXEC)); }

std::string Content(const Descriptor& file) {
  std::string text(std::max<off_t>(lseek(file.get(), 0, SEEK_END), 0), '\0');
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), 0), 0));
  return text;
}

}  // namespace

void HoldSignals() {
  const sigset_t signals = HeldSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  prctl(PR_SET_NAME, "oarlock");  // A child would be listed as "exe".
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, children would leave no status.
}

Status StopWithParent(pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() == parent) return OkStatus();
  return Mistake("--stop-with: process ", parent, " is not this one's parent, or has ended");
}

StopSignal::Event StopSignal::Await(double seconds) {
  constexpr double kEchoSeconds = 1;
  const sigset_t signals = HeldSignals();
  const timespec timeout = {static_cast<time_t>(seconds),
                            static_cast<int64_t>((seconds - std::floor(seconds)) * 1e9)};
  const int signal = sigtimedwait(&signals, nullptr, &timeout);
  if (signal != SIGINT && signal != SIGTERM && signal != SIGHUP) return Event::kNone;
  const double now = SystemClock().NowSeconds();
  if (number_ != 0)
    return signal == SIGINT && now - first_seconds_ > kEchoSeconds ? Event::kStopAtOnce
                                                                   : Event::kNone;
  number_ = signal;
  first_seconds_ = now;
  return Event::kStop;
}

StatusOr<std::unique_ptr<Child>> Child::Start(const Command& command, Streams streams) {
  const bool is_own = command.program.empty();
  // This is the running program even if its file was replaced since.
  const std::string path = is_own ? "/proc/self/exe" : FindOnPath(command.program);
  if (path.empty()) return Mistake("this needs ", command.program, ", which is not on the PATH");
  std::vector<char*> argv = {is_own ? program_invocation_name : const_cast<char*>(path.c_str())};
  for (const std::string& argument : command.arguments)
    argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);
  const pid_t parent = getpid();
  const int64_t memory_kills = CountMemoryKills();
  const pid_t pid = fork();
  if (pid < 0 && errno == EAGAIN)
    return Error(StatusCode::kResourceExhausted, "out of processes: ", DescribeTaskLimit());
  if (pid < 0) return SystemError("start", path);
  if (pid > 0) return std::unique_ptr<Child>(new Child(pid, memory_kills));
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Roles wake each other all the time. Under this policy a woken thread lets the running one
  // finish.
  const sched_param no_priority{};
  if (is_own && sched_getscheduler(0) == SCHED_OTHER)
    sched_setscheduler(0, SCHED_BATCH, &no_priority);
  const sigset_t held = HeldSignals();
  if (!is_own) sigprocmask(SIG_UNBLOCK, &held, nullptr);
  if (getppid() == parent &&
      (streams.input == STDIN_FILENO || dup2(streams.input, STDIN_FILENO) >= 0) &&
      dup2(streams.output, STDOUT_FILENO) >= 0 && dup2(streams.errors, STDERR_FILENO) >= 0) {
    execv(path.c_str(), argv.data());
  }
  _exit(127);
}

Child::~Child() {
  if (end_) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::optional<Child::End> Child::Poll() {
  int status = 0;
  if (!end_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    end_ = WIFSIGNALED(status) ? End{.signal = WTERMSIG(status)}
                               : End{.exit_status = WEXITSTATUS(status)};
    end_->lacked_memory =
        end_->signal == SIGKILL && !was_killed_here_ && CountMemoryKills() > memory_kills_;
  }
  return end_;
}

void Child::Signal(int signal) {
  if (Poll()) return;
  was_killed_here_ |= signal == SIGKILL;
  kill(pid_, signal);
}

ToolRun::ToolRun(std::string program)
    : program_(std::move(program)), output_(MemoryFile()), errors_(MemoryFile()) {}

StatusOr<ToolRun> ToolRun::Start(const Command& command, std::string_view input) {
  ToolRun run(command.program);
  const Descriptor given = MemoryFile();
  if (pwrite(given.get(), input.data(), input.size(), 0) != std::ssize(input))
    return SystemError("start", command.program);
  OARLOCK_ASSIGN(run.child_,
                 Child::Start(command, {given.get(), run.output_.get(), run.errors_.get()}));
  return run;
}

StatusOr<std::string> ToolRun::Finish(double timeout_seconds) {
  SystemClock clock;
  for (const double deadline = clock.NowSeconds() + timeout_seconds; !child_->Poll();
       clock.Sleep(0.005)) {
    if (clock.NowSeconds() > deadline)
      return Error(StatusCode::kUnavailable, program_, " did not end within ", timeout_seconds,
                   " s");
  }
  const Process::End end = *child_->Poll();
  if (end.exit_status == 0 && end.signal == 0) return Content(output_);
  const std::string said(absl::StripAsciiWhitespace(Content(errors_)));
  return Error(StatusCode::kUnavailable, said.empty() ? program_ + " failed" : said);
}

}  // namespace oarlock
