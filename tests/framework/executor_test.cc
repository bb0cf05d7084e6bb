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

TEST_F(ExecutorTest, ADeadValueGivesUpItsMemoryUnlessAViewOfItLives) {
  const auto append = [&](const char* type, const Names& x, const char* out, const Attrs& attrs) {
    Must(AppendOp(ops_, MakeOp(type, {{"X", x}}, {{"Out", {out}}}, attrs), block_));
  };
  const Attrs twice = {{"scale", 2.0F}};
  append("scale", {"x"}, "a", twice);
  append("assign", {"a"}, "view", {});
  append("scale", {"a"}, "b", twice);
  append("scale", {"b"}, "b", twice);
  append("scale", {"b"}, "c", twice);
  append("scale", {"c"}, "d", twice);
  append("sum", {"view", "b", "d"}, "result", {});
  AppendFetch("result", block_);
  // A gradient op makes it a training program.
  Must(AppendOp(ops_,
                MakeOp("relu_grad", {{"Out", {"y"}}, {"Out@GRAD", {"x"}}}, {{"X@GRAD", {"back"}}}),
                block_));
  CpuDevice device;
  Arena scratch(&device);
  const auto executor = Must(Executor::Compile(ops_, block_, &scope_, &device));
  std::vector<const void*> places;
  executor->Watch([&](const OpContext& op) {
    if (op.def->type == "scale") places.push_back(op.Out().data);
    return OkStatus();
  });
  const std::vector<float> ones(4000, 1);
  executor->feed(0) = Tensor::View(ones.data(), {2000, 2});
  Must(executor->Run(scratch));
  EXPECT_THAT(std::vector(executor->fetch(1).floats(), executor->fetch(1).floats() + ones.size()),
              testing::Each(2 + 8 + 32));
  // c takes the place of b's first value, and nothing takes that of a.
  ASSERT_EQ(places.size(), 5);
  EXPECT_EQ(places[3], places[1]);
  EXPECT_EQ(std::ranges::count(places, places[0]), 1);
}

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
