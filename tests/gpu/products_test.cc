#include "tests/gpu/comparison.h"

namespace oarlock {
namespace {

using GpuProducts = GpuComparison;

// No precision rounds them.
TEST_P(GpuProducts, ThoseWithADimensionOf1MatchTheCpu) {
  Random random({1});
  const std::vector<std::array<int64_t, 3>> sizes = {{1, 1, 1},    {1, 70, 33}, {70, 1, 33},
                                                     {70, 33, 1},  {1, 1, 999}, {5, 1, 4001},
                                                     {1, 5, 4001}, {4001, 1, 5}};
  for (const Precision precision : {Precision::kFp32, Precision::kBf16}) {
    const std::unique_ptr<Gpu> gpu = Open(0, precision);
    for (const auto& [m, n, k] : sizes) {
      for (int i = 0; i < 4; ++i) {
        EXPECT_LT(Compare(Product(random, i % 2 == 1, i > 1, m, n, k), *gpu), 5e-5)
            << m << " x " << k << " x " << n << ", transposes " << i;
      }
    }
  }
}

TEST_P(GpuProducts, ALongSumGetsItsBaseAndBiasOnce) {
  Random random({2});
  const pb::OpDesc op =
      MakeOp("fused_dense", {{"X", {"x"}}, {"W", {"w"}}, {"Bias", {"b"}}, {"Base", {"base"}}},
             {{"Out", {"out"}}}, {{"relu", true}});
  for (const auto& [rows, width] : {std::pair{40, 1}, {1, 40}}) {
    const Values inputs = {{"x", RandomFloats(random, {rows, 400})},
                           {"w", RandomFloats(random, {400, width})},
                           {"b", RandomFloats(random, {width})},
                           {"base", RandomFloats(random, {rows, width})}};
    EXPECT_LT(Compare({op, inputs}, *Open()), 2e-5);
  }
}

class EmulatedProducts : public GpuComparison {
 protected:
  // Exact even with bf16, which only cuBLAS's products are rounded to.
  void ExpectExactProducts() {
    const std::unique_ptr<Gpu> gpu = Open(0, Precision::kBf16);
    std::vector<OpCase> cases = RandomOpCases(3, 9);
    std::erase_if(cases, [](const OpCase& each) { return !Multiplies(each); });
    Random random({3});
    for (int i = 0; i < 4; ++i) cases.push_back(Product(random, i % 2 == 1, i > 1, 7, 5, 1100));
    for (const OpCase& op_case : cases) {
      EXPECT_LT(Compare(op_case, *gpu), 2e-5) << op_case.op.ShortDebugString();
    }
  }
};

TEST_P(EmulatedProducts, OurOwnKernelTakesThoseThatCublasHasNoAlgorithmFor) {
  emulator_->offer_products = false;
  ExpectExactProducts();
}

TEST_P(EmulatedProducts, OurOwnKernelTakesThoseThatCublasOffersAndThenRefuses) {
  emulator_->run_products = false;
  ExpectExactProducts();
}

TEST_P(EmulatedProducts, AnErrorOfCublasIsReportedWithTheShapes) {
  emulator_->break_heuristic = true;
  Random random({4});
  const OpCase product = Product(random, false, false, 2, 3, 4);
  EXPECT_THAT(RunProgram(ops_, ProgramOf(product), product.inputs, {"out"}, Open().get()),
              Fails(StatusCode::kInternal,
                    "[2, 4] by [4, 3]: cuBLAS failed in choosing an algorithm: an internal"));
}

OARLOCK_GPU_SUITE(GpuProducts);
OARLOCK_EMULATED_SUITE(EmulatedProducts);

}  // namespace
}  // namespace oarlock
