// CPU kernels run on the calling thread. Threads come from running several executors at once.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include "framework/op.h"

namespace oarlock::cpu {

void AddElementwiseKernels(OpRegistry& registry);
void AddEmbeddingKernels(OpRegistry& registry);
void AddFieldsKernels(OpRegistry& registry);

void AddImageKernels(OpRegistry& registry);
void AddLayoutKernels(OpRegistry& registry);
void AddMatmulKernels(OpRegistry& registry);
void AddNormalizeKernels(OpRegistry& registry);
void AddPortableKernels(OpRegistry& registry);

// For ops whose first two slots are W and Ids: an id outside W is an error.
Status CheckIds(const OpContext& op);
bool HasOneIdEach(LodLevel level);

inline void AddKernels(OpRegistry& registry,
                       std::initializer_list<std::pair<std::string_view, Kernel>> kernels) {
  for (const auto& [type, kernel] : kernels) registry.AddKernel(type, CpuDevice::kKind, kernel);
}

}  // namespace oarlock::cpu
