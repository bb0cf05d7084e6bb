#include <dlfcn.h>

#include "kernels/cuda/driver.h"

namespace oarlock::cuda {

// The back end must load on a host with no driver, so it is not linked to one. The runtime's own
// look-up is documented to initialize the runtime, which might take a context on GPU 0.
void* DriverFunction(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  return driver == nullptr ? nullptr : dlsym(driver, name);
}

}  // namespace oarlock::cuda
