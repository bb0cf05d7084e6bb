#include "framework/executor.h"

#include "kernels/registry.h"
#include "tests/support/check.h"
#include "tests/support/program_run.h"

namespace oarlock {
namespace {

class CountingDevice final : public Device {
 public:
  explicit CountingDevice(std::string_view kind) : kind_(kind) {}
  std::string_view kind() const override { return kind_; }
  StatusOr<void*> Allocate(size_t bytes) override {
    ++allocations;
    return cpu_.Allocate(bytes);
  }
  void Free(void* memory) override { cpu_.Free(memory); }

  int allocations = 0;

 private:
  std::string_view kind_;
  CpuDevice cpu_;
};

class ExecutorTest : public testing::Test {
 protected:
  void SetUp() override {
    AppendFeed("x", {.shape = {kUnknown, 2}}, block_);
    Must(AppendOp(ops_, MakeOp("relu", {{"X", {"x"}}}, {{"Out", {"y"}}}), block_));
    Must(AppendOp(ops_, MakeOp("sum", {{"X", {"x", "y"}}}, {{"Out", {"z"}}}), block_));
    Must(AppendOp(ops_, MakeOp("reduce_sum", {{"X", {"z"}}}, {{"Out", {"total"}}}), block_));
    AppendFetch("total", block_);
  }

  OpRegistry ops_ = BuiltinOps();
  pb::BlockDesc block_;
  Scope scope_;
};

TEST_F(ExecutorTest, ShapesResolveOnEachRunAndASteadyRunAllocatesNothing) {
  CountingDevice device(CpuDevice::kKind);
  Arena scratch(&device);
  const auto executor = Must(Executor::Compile(ops_, block_, &scope_, &device));
  const std::vector<float> ones(2000, 1);
  const auto run = [&](int64_t rows) {
    executor->feed(0) = Tensor::View(ones.data(), {rows, 2});
    Must(executor->Run(scratch));
    EXPECT_EQ(executor->fetch(0).floats()[1], 2 * rows);
  };
  for (const int64_t rows : {3, 1000, 1000}) run(rows);
  const int warm = device.allocations;
  EXPECT_GT(warm, 0);
  for (const int64_t rows : {1000, 0, 7, 999}) run(rows);
  EXPECT_EQ(device.allocations, warm);
}

TEST_F(ExecutorTest, AMissingKernelIsAnErrorAndNoFallback) {
  CountingDevice device("abacus");
  EXPECT_THAT(Executor::Compile(ops_, block_, &scope_, &device),
              Fails(StatusCode::kUnimplemented, "relu has no abacus kernel"));
}

TEST_F(ExecutorTest, ReadingWhatNothingWroteIsAnError) {
  CpuDevice device;
  block_.mutable_ops()->DeleteSubrange(1, 1);
  EXPECT_THAT(Executor::Compile(ops_, block_, &scope_, &device),
              IsMistake("'y' is read before it has a value"));
}

}  // namespace
}  // namespace oarlock
