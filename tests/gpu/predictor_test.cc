// That a predictor leaves its caller's thread with the GPU that it had.
#include "inference/predictor.h"

#include <future>

#include "base/environment.h"
#include "tests/gpu/gpu_test.h"
#include "tests/support/program_run.h"

namespace oarlock {
namespace {

class GpuPredictor : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    setenv(kVariable, ModulePath(Emulated() ? "cuda_emulated" : "cuda").c_str(), /*replace=*/1);
    pb::ProgramDesc program = NewProgram();
    pb::BlockDesc& block = *program.mutable_blocks(0);
    AppendFeed("ids", {.type = DataType::kInt64, .shape = {kUnknown}}, block);
    AppendFeed("table", {.shape = {3, 2}}, block);
    Must(AppendOp(
        ops_, MakeOp("lookup_table_v2", {{"W", {"table"}}, {"Ids", {"ids"}}}, {{"Out", {"out"}}}),
        block));
    AppendFetch("out", block);
    program_ = program.SerializeAsString();
  }

  void TearDown() override {
    setenv(kVariable, earlier_module_.c_str(), /*replace=*/1);
    GpuTest::TearDown();
  }

  // On the machine's last GPU.
  StatusOr<std::unique_ptr<Predictor>> OpenPredictor() const {
    return Predictor::Open({.program_bytes = program_, .parameter_bytes = ""},
                           {.device = Cat("cuda:", gpu_count_ - 1)});
  }

  static Status LookUp(const Predictor& predictor, int64_t id) {
    CpuDevice cpu;
    const std::vector<float> table(6, 1);
    return predictor
        .Run({{"ids", Must(HostTensor::Receive(cpu, Tensor::View(&id, {1})))},
              {"table", Must(HostTensor::Receive(cpu, Tensor::View(table.data(), {3, 2})))}})
        .status();
  }

  void ExpectEachCallToKeepTheContext() const {
    void* const context = module_->CurrentContext();
    std::unique_ptr<Predictor> predictor = Must(OpenPredictor());
    EXPECT_EQ(module_->CurrentContext(), context) << "after opening";
    Must(LookUp(*predictor, 2));
    EXPECT_EQ(module_->CurrentContext(), context) << "after a run";
    EXPECT_THAT(LookUp(*predictor, 3), IsMistake("id 3 is outside"));
    EXPECT_EQ(module_->CurrentContext(), context) << "after a run that failed";
    predictor.reset();
    EXPECT_EQ(module_->CurrentContext(), context) << "after closing";
  }

  static void OnNewThread(const std::function<void()>& body) {
    std::async(std::launch::async, body).get();
  }

 private:
  static constexpr const char* kVariable = "OARLOCK_CUDA_MODULE";

  const std::string earlier_module_ = FromEnvironment({kVariable});
  std::string program_;
};

TEST_P(GpuPredictor, AThreadKeepsItsCurrentGpu) {
  const std::unique_ptr<Gpu> own = Open(0);
  ASSERT_NE(module_->CurrentContext(), nullptr);
  ExpectEachCallToKeepTheContext();
}

TEST_P(GpuPredictor, AThreadWithNoGpuIsLeftWithNone) {
  OnNewThread([&] {
    ASSERT_EQ(module_->CurrentContext(), nullptr);
    ExpectEachCallToKeepTheContext();
  });
}

using EmulatedPredictor = GpuPredictor;

TEST_P(EmulatedPredictor, NoOtherGpuGetsAContext) {
  emulator_->gpus_with_context = 0;
  OnNewThread([&] { ExpectEachCallToKeepTheContext(); });
  EXPECT_EQ(emulator_->gpus_with_context, 1U << (gpu_count_ - 1));
}

TEST_P(EmulatedPredictor, AThreadKeepsItsGpuWhenOpeningFails) {
  pb::ProgramDesc program = ProgramWith({{"w", {{2}, {1, 2}}}});
  Must(AppendOp(ops_, MakeOp("relu", {{"X", {"w"}}}, {{"Out", {"out"}}}),
                *program.mutable_blocks(0)));
  AppendFetch("out", *program.mutable_blocks(0));
  CpuDevice cpu;
  const std::vector<float> values = {1, 2};
  Weights weights = {{"w", std::make_shared<HostTensor>(
                               Must(HostTensor::Receive(cpu, Tensor::View(values.data(), {2}))))}};
  const std::string bytes = program.SerializeAsString();
  emulator_->memory_bytes = 0;
  const std::unique_ptr<Gpu> own = Open(0);
  void* const context = module_->CurrentContext();
  EXPECT_THAT(Predictor::Open({.program_bytes = bytes}, {.device = "cuda:1", .scope = &weights}),
              Fails(StatusCode::kResourceExhausted, "GPU 1 is out of memory"));
  EXPECT_EQ(module_->CurrentContext(), context);
}

OARLOCK_GPU_SUITE(GpuPredictor);
OARLOCK_EMULATED_SUITE(EmulatedPredictor);

}  // namespace
}  // namespace oarlock
