// libFuzzer's entry points for the readers. OARLOCK_FUZZ_TARGET names the target, and its first
// inputs are written to the folder OARLOCK_FUZZ_SEEDS, if that is set. scripts/fuzz sets both.
#include <algorithm>
#include <cstdlib>
#include <iostream>

#include <absl/strings/str_join.h>

#include "base/storage.h"
#include "tests/fuzz/readers.h"

namespace {

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

const std::string& Target() {
  static const std::string target = Environment("OARLOCK_FUZZ_TARGET");
  return target;
}

oarlock::Status Prepare() {
  using oarlock::fuzz::kReaderTargets;
  if (std::ranges::count(kReaderTargets, Target()) == 0) {
    return oarlock::Mistake("set OARLOCK_FUZZ_TARGET to one of ",
                            absl::StrJoin(kReaderTargets, ", "));
  }
  const std::string folder = Environment("OARLOCK_FUZZ_SEEDS");
  if (folder.empty()) return oarlock::OkStatus();
  oarlock::LocalStorage storage;
  int number = 0;
  for (const std::string& seed : oarlock::fuzz::ReaderSeeds(Target())) {
    OARLOCK_TRY(storage.Replace(oarlock::Cat(folder, "/", number++), seed));
  }
  return oarlock::OkStatus();
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const oarlock::Status status = Prepare();
  if (status.ok()) return 0;
  std::cerr << status.message() << "\n";
  std::exit(oarlock::ExitStatus(status));
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto rows =
      oarlock::fuzz::ExerciseReader(Target(), {reinterpret_cast<const char*>(data), size});
  if (rows.ok()) return 0;
  std::cerr << "broken invariant: " << rows.status().message() << "\n";
  std::abort();
}
