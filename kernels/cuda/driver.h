#pragma once

namespace oarlock::cuda {

// A function of NVIDIA's driver, or null if there is no driver. It leaves the GPUs and the calling
// thread's context alone. Thread-safe.
void* DriverFunction(const char* name);

}  // namespace oarlock::cuda
