#include "engine/step/step_sums.h"

#include "base/random.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

// Small whole numbers add up exactly in any order.
TEST(StepSums, TakingMovesAllThatWasAddedWhileTheLayoutChanges) {
  Random random({1});
  ThreadPool pool(3);
  SumLayout layout;
  std::array<StepSums, 3> sums;
  for (int step = 0; step < 100; ++step) {
    const size_t dense_floats = 1 + random.Below(3000);
    ModelPlan plan;
    std::vector<size_t> offsets = {0};
    for (uint64_t left = random.Below(4); left > 0; --left) {
      const int width = std::array{1, 3, 8, 16, 17, 40}[random.Below(6)];
      plan.placement.tables.push_back({.width = width});
      offsets.push_back(offsets.back() + width * random.Below(step % 2 == 0 ? 5 : 2500));
    }
    layout.Reset(plan, dense_floats, offsets);
    std::vector<float> expected(dense_floats + offsets.back());
    ASSERT_EQ(layout.floats(), expected.size());
    for (StepSums& each : sums) each.Fit(&layout);

    for (StepSums& each : sums) {
      for (const size_t at : {random.Below(dense_floats), dense_floats - 1}) {
        std::vector<float> dense(dense_floats);
        expected[at] += dense[at] = 1;
        const std::span<const float> all = dense;
        each.AddDense(std::array{all.first(at), all.subspan(at)});
      }
      for (size_t t = 0; t + 1 < offsets.size(); ++t) {
        const int64_t width = plan.placement.tables[t].width;
        const size_t keys = (offsets[t + 1] - offsets[t]) / width;
        std::vector<int64_t> ids(keys > 0 ? random.Below(60) : 0);
        std::vector<float> values;
        for (int64_t& id : ids) {
          id = static_cast<int64_t>(random.Below(8) == 0 ? keys - 1 : random.Below(keys));
          for (int64_t i = 0; i < width; ++i) {
            expected[dense_floats + offsets[t] + id * width + i] +=
                values.emplace_back(static_cast<float>(random.Below(99)));
          }
        }
        Tensor selected = Tensor::View(values.data(), {std::ssize(ids), width});
        selected.row_ids = ids.data();
        each.AddRows(t, selected);
      }
    }
    // Most of what a GPU hands over for one lane is zeros.
    std::vector<float> given(expected.size());
    for (size_t i = 0; i < given.size(); i += 1 + random.Below(200)) expected[i] += given[i] = 5;
    sums[0].Take(sums[2]);
    sums[2].Assign(given.data(), given.data() + dense_floats, pool);
    sums[1].Take(sums[2]);
    layout.ForEachPiece(pool, [&](const SumLayout::Piece& piece) {
      sums[0].Take(sums[1], piece);
      sums[0].Settle(piece);
    });
    ASSERT_TRUE(std::ranges::equal(sums[0].values({0, layout.floats()}), expected)) << step;
  }
}

}  // namespace
}  // namespace oarlock
