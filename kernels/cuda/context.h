// A thread's current GPU is really the driver's context that is bound to it. Saving that, and not
// the GPU's number, also restores a context that the caller made itself, or having none. For a
// thread with none, cudaGetDevice says 0, and cudaSetDevice(0) would take memory on that card.
#pragma once

namespace oarlock::cuda {

// The calling thread's, or null.
void* CurrentContext();
// `context` is what CurrentContext gave on this thread.
void SetCurrentContext(void* context);

}  // namespace oarlock::cuda
