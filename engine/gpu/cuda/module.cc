#include <cstring>

#include "base/version.h"
#include "engine/gpu/gpu_module.h"
#include "kernels/cuda/bf16_copies.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/kernels.h"
#include "rpc/nccl/collective.h"

namespace oarlock::cuda {
namespace {

// Tells the device's bf16 copies what the kernel wrote.
Kernel Tracked(Kernel kernel) {
  return [kernel = std::move(kernel)](const OpContext& op) -> Status {
    OARLOCK_TRY(kernel(op));
    DeviceOf(op).bf16_copies().EndOp(op);
    return OkStatus();
  };
}

class CudaModule final : public GpuModule {
 public:
  void AddKernels(OpRegistry& registry) const override {
    OpRegistry bare;
    for (const auto& [type, def] : registry.ops()) bare.Add({.type = type});
    for (const auto add :
         {AddBatchNormKernels, AddElementwiseKernels, AddEmbeddingKernels, AddImageKernels,
          AddLayoutKernels, AddMatmulKernels, AddNormalizeKernels, AddPortableKernels}) {
      add(bare);
    }
    for (const auto& [type, def] : bare.ops()) {
      for (const auto& [kind, kernel] : def.kernels)
        registry.AddKernel(type, kind, Tracked(kernel));
    }
  }

  StatusOr<std::vector<GpuInfo>> ListGpus() const override { return cuda::ListGpus(); }

  StatusOr<std::unique_ptr<Gpu>> Open(int ordinal, Precision precision) const override {
    return CudaDevice::Open(ordinal, precision);
  }

  StatusOr<std::unique_ptr<Collective>> ConnectNccl(const Group& group,
                                                    std::span<const int> ordinals) const override {
    return cuda::ConnectNccl(group, ordinals);
  }

  void* CurrentContext() const override { return cuda::CurrentContext(); }
  void SetCurrentContext(void* context) const override { cuda::SetCurrentContext(context); }
};

}  // namespace
}  // namespace oarlock::cuda

const oarlock::GpuModule* OarlockGpuModule(const char* version) {
  static const oarlock::cuda::CudaModule module;
  return std::strcmp(version, oarlock::kVersion) == 0 ? &module : nullptr;
}
