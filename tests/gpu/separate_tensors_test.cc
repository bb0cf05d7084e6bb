// With an allocation for each tensor, the emulator and compute-sanitizer see a kernel that runs
// past a tensor's end.
#include "base/environment.h"
#include "tests/gpu/comparison.h"

namespace oarlock {
namespace {

class GpuSeparateTensors : public GpuComparison {
 protected:
  std::unique_ptr<Gpu> OpenWith(const char* setting) const {
    constexpr const char* kName = "OARLOCK_SEPARATE_TENSORS";
    const std::string before = FromEnvironment({kName});
    setenv(kName, setting, /*replace=*/1);
    std::unique_ptr<Gpu> gpu = Open();
    setenv(kName, before.c_str(), /*replace=*/1);
    return gpu;
  }
};

TEST_P(GpuSeparateTensors, NoKernelWritesPastATensor) {
  const std::unique_ptr<Gpu> gpu = OpenWith("1");
  for (const int64_t rows : {1, 7, 64}) {
    for (const OpCase& op_case : RandomOpCases(rows, rows)) {
      EXPECT_LT(Compare(op_case, *gpu), 2e-5) << op_case.op.ShortDebugString();
      // The emulator looks behind a tensor when it is freed.
      ASSERT_EQ(gpu->compute().Wait(), OkStatus()) << op_case.op.ShortDebugString();
    }
  }
}

using EmulatedSeparateTensors = GpuSeparateTensors;

TEST_P(EmulatedSeparateTensors, AnOverrunOfOneValueShowsOnlyInThatMode) {
  for (const bool separate : {false, true}) {
    const std::unique_ptr<Gpu> gpu = OpenWith(separate ? "1" : "");
    Arena arena(gpu.get());
    Must(gpu->Fill(Must(arena.Take<float>(3)), 4, 7));
    arena.Release();
    EXPECT_EQ(gpu->compute().Wait().ok(), !separate);
  }
}

OARLOCK_GPU_SUITE(GpuSeparateTensors);
OARLOCK_EMULATED_SUITE(EmulatedSeparateTensors);

}  // namespace
}  // namespace oarlock
