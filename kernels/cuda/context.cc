#include "kernels/cuda/context.h"

#include <cuda.h>

#include "kernels/cuda/driver.h"

namespace oarlock::cuda {

// The driver's calls fail only before it has started and after it has shut down. No thread has a
// context then.

void* CurrentContext() {
  static const auto get =
      reinterpret_cast<decltype(&cuCtxGetCurrent)>(DriverFunction("cuCtxGetCurrent"));
  CUcontext context = nullptr;
  return get != nullptr && get(&context) == CUDA_SUCCESS ? context : nullptr;
}

void SetCurrentContext(void* context) {
  static const auto set =
      reinterpret_cast<decltype(&cuCtxSetCurrent)>(DriverFunction("cuCtxSetCurrent"));
  if (set != nullptr) set(static_cast<CUcontext>(context));
}

}  // namespace oarlock::cuda
