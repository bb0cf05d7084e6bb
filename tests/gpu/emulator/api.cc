#include "tests/gpu/emulator/api.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "tests/gpu/emulator/memory.h"

namespace oarlock::emulator {
namespace {

std::mutex mutex;
thread_local const char* call_name = "";
thread_local std::array<char, 256> complaint;

uint64_t Setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::strtoull(text, nullptr, 10);
}

}  // namespace

Call::Call(const char* name) {
  mutex.lock();
  call_name = name;
}

Call::~Call() {
  OpenOnly(0);
  mutex.unlock();
}

void Call::Pause() {
  OpenOnly(0);
  mutex.unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(50));
  mutex.lock();
}

const char* Call::Name() { return call_name; }

void Complain(const char* rule, const char* call) {
  std::snprintf(complaint.data(), complaint.size(), "%s: %s", call, rule);
  std::fprintf(stderr, "emulated GPU: %s\n", complaint.data());
}

const char* LastComplaint() { return complaint.data(); }

}  // namespace oarlock::emulator

oarlock::emulator::Controls* OarlockEmulator() {
  namespace emulator = oarlock::emulator;
  const auto read = [](emulator::Controls& controls) {
    controls.gpus = std::min<uint64_t>(emulator::Setting("OARLOCK_EMULATED_GPUS", controls.gpus),
                                       emulator::kMaxGpus);
    controls.memory_bytes = emulator::Setting("OARLOCK_EMULATED_BYTES", controls.memory_bytes);
    controls.seed = emulator::Setting("OARLOCK_EMULATED_SEED", controls.seed);
    controls.product_error_percent = emulator::Setting("OARLOCK_EMULATED_PRODUCT_ERROR", 0);
    return &controls;
  };
  static emulator::Controls storage;
  static emulator::Controls* const controls = read(storage);
  return controls;
}
