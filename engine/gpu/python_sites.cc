#include "engine/gpu/python_sites.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>

#include <absl/strings/str_split.h>

#include "base/environment.h"
#include "engine/gpu/trusted_paths.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr std::chrono::seconds kPatience(10);

// A relative path would depend on the working folder.
Paths AbsolutePaths(const std::string& list, char separator) {
  Paths paths;
  for (const absl::string_view entry : absl::StrSplit(list, separator)) {
    if (fs::path path = std::string(entry); path.is_absolute()) paths.push_back(std::move(path));
  }
  return paths;
}

// Returns -1 on failure. The child leads a group of its own, and sees nothing of the working
// folder.
pid_t Start(std::vector<std::string> words, int output) {
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addchdir_np(&actions, "/");
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error == 0 ? pid : -1;
}

// Nothing, unless the end comes in time.
std::optional<std::string> ReadToEnd(int input) {
  using Clock = std::chrono::steady_clock;
  constexpr int kPollMilliseconds = 100;
  std::string text;
  for (const auto deadline = Clock::now() + kPatience; Clock::now() < deadline;) {
    pollfd wanted{.fd = input, .events = POLLIN};
    if (poll(&wanted, 1, kPollMilliseconds) <= 0) continue;
    std::array<char, 4096> buffer;
    const ssize_t count = read(input, buffer.data(), buffer.size());
    if (count == 0) return text;
    if (count > 0) text.append(buffer.data(), count);
  }
  return std::nullopt;
}

std::string OutputOf(std::vector<std::string> words) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  const pid_t pid = Start(std::move(words), ends[1]);
  close(ends[1]);
  std::optional<std::string> text;
  if (pid > 0) {
    text = ReadToEnd(ends[0]);
    if (!text) kill(-pid, SIGKILL);
    while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
    }
  }
  close(ends[0]);
  return text.value_or("");
}

}  // namespace

Paths EvidentSites(const fs::path& library) {
  Paths sites;
  if (library.parent_path().string().ends_with("/oarlock/lib")) {
    sites.push_back(library.parent_path().parent_path().parent_path());
  }
  for (fs::path& site : AbsolutePaths(FromEnvironment({"PYTHONPATH"}), ':')) {
    sites.push_back(std::move(site));
  }
  // Unlike /proc/self/exe, this does not follow a virtual environment's link to the system's
  // Python. NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (const auto* started = reinterpret_cast<const char*>(getauxval(AT_EXECFN))) {
    const fs::path prefix = fs::path(started).parent_path().parent_path();
    for (const fs::path& python : EntriesOf(prefix / "lib", "python3")) {
      sites.push_back(python / "site-packages");
    }
  }
  std::erase_if(sites, [](const fs::path& site) { return !site.is_absolute(); });
  return sites;
}

StatusOr<Paths> AskPythonForSites() {
  for (const fs::path& folder : AbsolutePaths(FromEnvironment({"PATH"}), ':')) {
    const std::string python = folder / "python3";
    if (access(python.c_str(), X_OK) != 0) continue;
    // A virtual environment's python3 is a link to a safe file, but runs the .pth files near it.
    for (const fs::path& path : {folder, fs::path(python)}) {
      if (const std::optional<fs::path> open = OpenToOthers(path)) {
        return Error(StatusCode::kPermissionDenied, python,
                     " was not asked for its packages, as another user can change ",
                     open->string());
      }
    }
    // With -I, Python imports nothing from the working folder or from PYTHONPATH.
    const char* code = "import site, sys; print(*sys.path, site.getusersitepackages(), sep='\\n')";
    Paths sites = AbsolutePaths(OutputOf({python, "-I", "-c", code}), '\n');
    if (!sites.empty()) return sites;
    return Error(StatusCode::kUnknown, python, " did not say where its packages are");
  }
  return Paths();
}

}  // namespace oarlock
