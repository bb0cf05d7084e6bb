// gRPC goes on without a thread that it could not start, and then waits for it for ever. Streams
// and futures swallow std::bad_alloc. So no shortage is left to the code that meets it.
#include "cli/shortage.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <exception>
#include <new>
#include <utility>

#include <absl/base/config.h>

#include "base/limits.h"
#include "base/memory.h"
#include "runtime/process.h"

namespace oarlock {
namespace {

// It is written beforehand, as there may be no memory to write it in.
std::array<char, 256> mapping_message{};

// It allocates nothing, and of several threads only the first speaks.
[[noreturn]] void EndWith(std::string_view line) {
  static std::atomic_flag is_ending;
  while (is_ending.test_and_set()) pause();
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
  _exit(1);
}

void EndIfMappingsAreSpent() {
  // More than a thread's stack, or than a library asks for at once.
  constexpr size_t kProbeBytes = size_t{64} << 20;
  if (mapping_message[0] == '\0') return;
  void* probe =
      mmap(nullptr, kProbeBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (probe == MAP_FAILED) EndWith(mapping_message.data());
  munmap(probe, kProbeBytes);
}

// Libraries in C abort when malloc fails, or use its null.
void OnCrash(int signal) {
  EndIfMappingsAreSpent();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

[[noreturn]] void OnUncaughtException() {
  if (std::current_exception() == nullptr) std::abort();
  try {
    throw;
  } catch (const std::bad_alloc&) {
    EndWith(Cat(kShortageMark, "memory: ", DescribeTightestLimit(), "\n"));
  } catch (const std::exception& error) {
    EndIfMappingsAreSpent();
    EndWith(Cat("oarlock: ", error.what(), "\n"));
  } catch (...) {
    std::abort();
  }
}

[[noreturn, maybe_unused]] void OnNoThread() {
  EndIfMappingsAreSpent();
  EndWith(Cat(kShortageMark, "threads: ", DescribeTaskLimit(), "\n"));
}

void WatchMappings(int64_t limit_bytes) {
  rlimit space{};
  getrlimit(RLIMIT_AS, &space);
  const std::string message =
      Cat(kShortageMark, "memory: this process may map only ", SizeText(limit_bytes), " (ulimit ",
          std::cmp_equal(space.rlim_cur, limit_bytes) ? "-v" : "-d",
          "). Raise that limit, or run with fewer --threads or a smaller model\n");
  message.copy(mapping_message.data(), mapping_message.size() - 1);
  // Each of malloc's arenas maps 64 MiB, and by default nearly every thread gets one.
  mallopt(M_ARENA_MAX, static_cast<int>(std::clamp<int64_t>(limit_bytes >> 30, 1, 1024)));
  std::set_new_handler([] { EndWith(mapping_message.data()); });
  for (const int signal : {SIGABRT, SIGSEGV}) std::signal(signal, OnCrash);
}

}  // namespace

void EndOnShortage() {
  std::set_terminate(OnUncaughtException);
  if (const int64_t limit = MappingLimitBytes(); limit != INT64_MAX) WatchMappings(limit);
}

}  // namespace oarlock

// The program's definition comes before libc's, also for its libraries. Sanitizers have their own.
#if !defined(ABSL_HAVE_ADDRESS_SANITIZER) && !defined(ABSL_HAVE_THREAD_SANITIZER)
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread,
                                                             const pthread_attr_t* attributes,
                                                             void* (*run)(void*),
                                                             void* argument) noexcept {
  // A thread that has just ended still counts for a moment.
  constexpr int kTries = 20;
  constexpr useconds_t kPauseMicroseconds = 10'000;
  static const auto create =
      reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  for (int tries = 0; tries < kTries; ++tries) {
    if (const int error = create(thread, attributes, run, argument); error != EAGAIN) return error;
    usleep(kPauseMicroseconds);
  }
  oarlock::OnNoThread();
}
#endif
