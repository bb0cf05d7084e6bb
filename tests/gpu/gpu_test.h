// Each GPU suite runs twice: on real GPUs, where there are any, and on the emulated ones.
#pragma once

#include <dlfcn.h>

#include <optional>

#include "engine/gpu/gpu_module.h"
#include "kernels/registry.h"
#include "tests/gpu/emulator/controls.h"
#include "tests/support/check.h"

namespace oarlock {

inline std::string ModulePath(const std::string& name) {
  return Cat(GpuModule::Folder(), "/liboarlock_", name, ".so");
}

class GpuTest : public testing::TestWithParam<bool> {
 protected:
  static bool Emulated() { return GetParam(); }

  void SetUp() override {
    const std::string path = ModulePath(Emulated() ? "cuda_emulated" : "cuda");
    if (!std::filesystem::exists(path)) GTEST_SKIP() << "the CUDA back end was not built";
    if (!Emulated() && dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
      GTEST_SKIP() << "no NVIDIA driver was found";
    }
    SetNcclDefaults();
    setenv("NCCL_SOCKET_IFNAME", "=lo", /*replace=*/0);
    module_ = Must(GpuModule::LoadFrom(path));
    if (Emulated()) {
      void* entry = dlsym(dlopen(path.c_str(), RTLD_NOW), "OarlockEmulator");
      emulator_ = reinterpret_cast<decltype(&OarlockEmulator)>(entry)();
      emulator_->gpus = 3;
      emulator_->memory_bytes = size_t{1} << 30;
      emulator_->seed = 0;
      emulator_->offer_epilogues = true;
      emulator_->offer_products = true;
      emulator_->run_products = true;
      emulator_->break_heuristic = false;
      emulator_->run_convolutions = true;
      emulator_->stall_aborts = false;
      emulator_->stall_splits = false;
      emulator_->stall_transports = false;
      emulator_->dropped_stream_wait = -1;
      emulator_->dropped_launch = -1;
    }
    const StatusOr<std::vector<GpuInfo>> gpus = module_->ListGpus();
    if (!gpus.ok()) GTEST_SKIP() << Message(gpus.status());
    gpu_count_ = static_cast<int>(gpus->size());
    module_->AddKernels(ops_);
  }

  void TearDown() override {
    if (emulator_ != nullptr) {
      EXPECT_EQ(emulator_->live_objects, 0);
    }
  }

  // Goes round the machine's GPUs.
  std::unique_ptr<Gpu> Open(int index = 0, Precision precision = Precision::kFp32) const {
    return Must(module_->Open(index % gpu_count_, precision));
  }

  const GpuModule* module_ = nullptr;
  emulator::Controls* emulator_ = nullptr;
  int gpu_count_ = 0;
  OpRegistry ops_ = BuiltinOps();
};

// The largest difference, as a share of the largest expected value or of 1.
inline double Gap(std::span<const float> got, std::span<const float> expected) {
  if (got.size() != expected.size()) return INFINITY;
  double scale = 1;
  double gap = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (!std::isfinite(got[i] - expected[i])) return INFINITY;
    scale = std::max<double>(scale, std::abs(expected[i]));
    gap = std::max<double>(gap, std::abs(got[i] - expected[i]));
  }
  return gap / scale;
}

}  // namespace oarlock

#define OARLOCK_GPU_SUITE(suite)                                 \
  INSTANTIATE_TEST_SUITE_P(Cuda, suite, testing::Values(false)); \
  INSTANTIATE_TEST_SUITE_P(Emulated, suite, testing::Values(true))

// For what only the emulator can show or do.
#define OARLOCK_EMULATED_SUITE(suite) \
  INSTANTIATE_TEST_SUITE_P(Emulated, suite, testing::Values(true))
