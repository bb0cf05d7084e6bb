// Every instruction set that this processor has, against plain loops. The numbers are small and
// whole, so they add up exactly in any order, and each result must be equal.
#include <cmath>
#include <vector>

#include "base/random.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/vector/routines.h"
#include "tests/support/check.h"

namespace oarlock::cpu {
namespace {

using Floats = std::vector<float>;

Floats WholeNumbers(Random& random, int64_t count) {
  Floats values(count);
  for (float& value : values) value = static_cast<float>(random.Below(9)) - 4;
  return values;
}

int64_t Upto(Random& random, int64_t most) { return static_cast<int64_t>(random.Below(most + 1)); }

// A product with random layouts and a random epilogue. Its matrices end with their last elements,
// so a sanitizer sees any read beyond them.
class RandomProduct {
 public:
  RandomProduct(Random& random, int64_t m, int64_t n, int64_t k) {
    const int64_t c_stride = n + Upto(random, 2);
    c_ = WholeNumbers(random, m * c_stride);
    base_ = WholeNumbers(random, m * c_stride);
    bias_ = WholeNumbers(random, n);
    product_ = {Operand(random, m, k, a_), Operand(random, k, n, b_), c_.data(), c_stride, m, n, k};
    product_.base = std::array<const float*, 3>{nullptr, c_.data(), base_.data()}[random.Below(3)];
    product_.bias = random.Below(2) == 0 ? nullptr : bias_.data();
    product_.relu = random.Below(2) == 0;
  }

  const MatrixProduct& product() const { return product_; }
  const Floats& c() const { return c_; }

  // Call it before the product. The gaps between c's rows must stay as they are.
  Floats Expected() const {
    const auto& [a, b, c, c_stride, m, n, k, base, bias, relu] = product_;
    Floats expected = c_;
    for (int64_t row = 0; row < m; ++row) {
      for (int64_t column = 0; column < n; ++column) {
        float sum = bias != nullptr ? bias[column] : 0;
        if (base != nullptr) sum += base[row * c_stride + column];
        for (int64_t i = 0; i < k; ++i) {
          sum += a.values[row * a.row_stride + i * a.column_stride] *
                 b.values[i * b.row_stride + column * b.column_stride];
        }
        expected[row * c_stride + column] = relu ? std::max(sum, 0.0F) : sum;
      }
    }
    return expected;
  }

 private:
  static Strided Operand(Random& random, int64_t rows, int64_t columns, Floats& values) {
    const bool transposed = random.Below(2) == 0;
    if (transposed) std::swap(rows, columns);
    const int64_t stride = columns + Upto(random, 2);
    values = WholeNumbers(random, std::max<int64_t>(rows - 1, 0) * stride + columns);
    const Strided stored = {values.data(), stride};
    return transposed ? stored.Transposed() : stored;
  }

  Floats a_;
  Floats b_;
  Floats c_;
  Floats base_;
  Floats bias_;
  MatrixProduct product_;
};

TEST(VectorRoutines, MultiplyAnyShapeAndLayout) {
  Floats panel(MatrixProduct::kPanelFloats);
  for (const VectorRoutines& routines : SupportedRoutines()) {
    Random random({1});
    for (int64_t n = 1; n <= 140; ++n) {
      // Many rows make b be copied, and a long sum is cut into panels.
      for (const auto& [m, k] : {std::pair{1 + Upto(random, 20), Upto(random, 35)},
                                 std::pair{48 + Upto(random, 8), Upto(random, 18)},
                                 std::pair{1 + Upto(random, 2), 250 + Upto(random, 300)}}) {
        const RandomProduct made(random, m, n, k);
        const Floats expected = made.Expected();
        routines.multiply(made.product(), panel.data());
        ASSERT_EQ(made.c(), expected)
            << routines.instruction_set << ' ' << m << ' ' << n << ' ' << k;
      }
    }
  }
}

TEST(VectorRoutines, AReluPassesANanOn) {
  Floats panel(MatrixProduct::kPanelFloats);
  for (const VectorRoutines& routines : SupportedRoutines()) {
    const float a = 1;
    const Floats b = {NAN, -1, 2};
    Floats c(3);
    routines.multiply({{&a, 1}, {b.data(), 3}, c.data(), 3, 1, 3, 1, nullptr, nullptr, true},
                      panel.data());
    EXPECT_THAT(c, testing::ElementsAre(testing::IsNan(), 0, 2)) << routines.instruction_set;
  }
}

// The first shapes are empty, the next are turned around, and the last go through oneDNN.
TEST(Multiply, TakesEveryWayToTheSameProduct) {
  const std::array<int64_t, 3> shapes[] = {
      {0, 3, 2}, {3, 0, 2},     {3, 2, 0},     {37, 1, 21},   {1, 1, 5},
      {5, 1, 1}, {3, 301, 230}, {1, 301, 230}, {2, 1, 70000}, {2, 70000, 1}};
  Random random({2});
  for (const auto& [m, n, k] : shapes) {
    for (int round = 0; round < (n * k > 1000 ? 12 : 100); ++round) {
      const RandomProduct made(random, m, n, k);
      const Floats expected = made.Expected();
      Must(Multiply(made.product()));
      ASSERT_EQ(made.c(), expected) << m << ' ' << n << ' ' << k << ' ' << round;
    }
  }
}

TEST(VectorRoutines, GatherAndScatterAnyWidth) {
  for (const VectorRoutines& routines : SupportedRoutines()) {
    Random random({3});
    for (int64_t width = 1; width <= 140; ++width) {
      const int64_t rows = Upto(random, 9);
      const int64_t fields = Upto(random, 4);
      const int64_t count = 1 + Upto(random, 6);
      const int64_t stride = width + Upto(random, 2);
      const bool accumulate = random.Below(2) == 0;
      std::vector<int32_t> picked(fields * rows);
      for (int32_t& item : picked) item = static_cast<int32_t>(random.Below(count));
      const Floats items = WholeNumbers(random, count * WholeVectors(width));
      const Floats matrix = WholeNumbers(random, rows * stride);

      Floats expected_rows = matrix;
      Floats expected_items = items;
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < width; ++column) {
          if (!accumulate) expected_rows[row * stride + column] = 0;
          for (int64_t field = 0; field < fields; ++field) {
            const int64_t at = picked[field * rows + row] * WholeVectors(width) + column;
            expected_rows[row * stride + column] += items[at];
            expected_items[at] += matrix[row * stride + column];
          }
        }
      }
      const Picks picks = {picked.data(), fields, rows};
      Floats gathered = matrix;
      routines.gather(picks, items.data(), {gathered.data(), stride, width}, accumulate);
      ASSERT_EQ(gathered, expected_rows) << routines.instruction_set << ' ' << width;
      Floats scattered = items;
      routines.scatter(picks, {matrix.data(), stride, width}, scattered.data());
      ASSERT_EQ(scattered, expected_items) << routines.instruction_set << ' ' << width;
    }
  }
}

TEST(VectorRoutines, DotsAndTheirGradientForAnyFields) {
  constexpr int64_t kRows = 2;
  for (const VectorRoutines& routines : SupportedRoutines()) {
    Random random({4});
    for (int64_t fields = 1; fields <= 36; ++fields) {
      for (const int64_t dim : {int64_t{16}, 1 + Upto(random, 14), 17 + Upto(random, 20)}) {
        const Floats x = WholeNumbers(random, kRows * fields * dim);
        const Floats out_grad = WholeNumbers(random, kRows * fields * (fields - 1) / 2);
        Floats expected_dots;
        Floats expected_grad(x.size());
        for (int64_t later = 0; later < kRows * fields; ++later) {
          for (int64_t earlier = later / fields * fields; earlier < later; ++earlier) {
            const float factor = out_grad[expected_dots.size()];
            float& dot = expected_dots.emplace_back();
            for (int64_t k = 0; k < dim; ++k) {
              dot += x[later * dim + k] * x[earlier * dim + k];
              expected_grad[later * dim + k] += factor * x[earlier * dim + k];
              expected_grad[earlier * dim + k] += factor * x[later * dim + k];
            }
          }
        }
        const FieldVectors vectors = {x.data(), kRows, fields, dim};
        Floats scratch(vectors.scratch_floats(), NAN);
        Floats dots(out_grad.size(), NAN);
        routines.dots(vectors, dots.data(), scratch.data());
        ASSERT_EQ(dots, expected_dots) << routines.instruction_set << ' ' << fields << ' ' << dim;
        Floats grad(x.size(), NAN);
        routines.dots_grad(vectors, out_grad.data(), grad.data());
        ASSERT_EQ(grad, expected_grad) << routines.instruction_set << ' ' << fields << ' ' << dim;
      }
    }
  }
}

}  // namespace
}  // namespace oarlock::cpu
