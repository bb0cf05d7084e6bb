// The driver's contexts. Each GPU has only its primary one.
#include "kernels/cuda/driver.h"

#include <cuda.h>

#include <array>
#include <string_view>

#include "tests/gpu/emulator/stream.h"

namespace oarlock::emulator {
namespace {

std::array<char, kMaxGpus> contexts;  // Only their addresses matter.

CUcontext ContextOf(int gpu) {
  return gpu == kHost ? nullptr : reinterpret_cast<CUcontext>(&contexts[gpu]);
}

CUresult GetCurrent(CUcontext* context) {
  const Call call;
  OARLOCK_REQUIRE(context, CUDA_ERROR_INVALID_VALUE, "the result must not be null");
  *context = ContextOf(BoundGpu());
  return CUDA_SUCCESS;
}

CUresult SetCurrent(CUcontext context) {
  const Call call;
  int gpu = kHost;
  while (gpu < kMaxGpus && ContextOf(gpu) != context) ++gpu;
  OARLOCK_REQUIRE(gpu < kMaxGpus, CUDA_ERROR_INVALID_CONTEXT, "the context must exist");
  BoundGpu() = gpu;
  return CUDA_SUCCESS;
}

}  // namespace
}  // namespace oarlock::emulator

void* oarlock::cuda::DriverFunction(const char* name) {
  const std::string_view wanted = name;
  if (wanted == "cuCtxGetCurrent") return reinterpret_cast<void*>(&emulator::GetCurrent);
  if (wanted == "cuCtxSetCurrent") return reinterpret_cast<void*>(&emulator::SetCurrent);
  return nullptr;
}

// For a test in another language that plays a program with a GPU of its own. No GPU is -1.
extern "C" __attribute__((visibility("default"))) void OarlockEmulatorBind(int gpu) {
  oarlock::emulator::BindGpu(gpu);
}

extern "C" __attribute__((visibility("default"))) int OarlockEmulatorBound() {
  return oarlock::emulator::BoundGpu();
}
