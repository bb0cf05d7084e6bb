// The CUDA back end is a library of its own, so that the program starts on hosts without CUDA.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "framework/op.h"
#include "kernels/gpu.h"
#include "rpc/collective.h"

namespace oarlock {

// Thread-safe, and never unloaded.
class GpuModule {
 public:
  // The library that OARLOCK_CUDA_MODULE names or, if this host has NVIDIA's driver, the one that
  // came with the program. An error says in a few words what is missing.
  static StatusOr<const GpuModule*> Load(const std::string& folder = Folder());
  static StatusOr<const GpuModule*> LoadFrom(const std::string& path);
  // The folder of the libraries that came with the program.
  static std::string Folder();

  virtual void AddKernels(OpRegistry& registry) const = 0;
  // By ordinal. With no usable GPU, an error that says why.
  virtual StatusOr<std::vector<GpuInfo>> ListGpus() const = 0;
  virtual StatusOr<std::unique_ptr<Gpu>> Open(int ordinal, Precision precision) const = 0;
  // As cuda::ConnectNccl.
  virtual StatusOr<std::unique_ptr<Collective>> ConnectNccl(
      const Group& group, std::span<const int> ordinals) const = 0;
  // As cuda::CurrentContext and cuda::SetCurrentContext.
  virtual void* CurrentContext() const = 0;
  virtual void SetCurrentContext(void* context) const = 0;

 protected:
  ~GpuModule() = default;
};

// Any use of a Gpu makes it the calling thread's current one. This gives the thread back the one
// that it had, or none, so it belongs around all that runs on a thread of the user's program.
class CurrentGpuGuard {
 public:
  // With a null `module`, it does nothing.
  explicit CurrentGpuGuard(const GpuModule* module)
      : module_(module), context_(module != nullptr ? module->CurrentContext() : nullptr) {}
  CurrentGpuGuard(const CurrentGpuGuard&) = delete;
  CurrentGpuGuard& operator=(const CurrentGpuGuard&) = delete;
  ~CurrentGpuGuard() {
    if (module_ != nullptr) module_->SetCurrentContext(context_);
  }

 private:
  const GpuModule* module_;
  void* context_;
};

// Has NCCL sum round a ring, whose order is fixed, and not in a switch, which also fails to start
// on many hosts. NCCL also connects its transports while the ranks meet, when it can be aborted.
// The user's own settings stay. Call it before any thread starts.
void SetNcclDefaults();

}  // namespace oarlock

// The library's one symbol. Null unless it was built as release `version`, as the two sides share
// C++ types.
extern "C" __attribute__((visibility("default"))) const oarlock::GpuModule* OarlockGpuModule(
    const char* version);
