#include "table/picker.h"

#include "base/random.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

TEST(Picker, GivesThePositionsThatPassInOrderOnAnyNumberOfThreads) {
  Random random({1});
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    Picker picker;
    for (const size_t count : {0, 30000, 1, 8192, 12289}) {
      for (const uint64_t percent : {0, 1, 50, 100}) {
        std::vector<uint8_t> passes(count);
        std::vector<uint32_t> expected;
        for (uint32_t i = 0; i < count; ++i) {
          passes[i] = random.Below(100) < percent ? 1 : 0;
          if (passes[i] != 0) expected.push_back(i);
        }
        const auto picked = picker.Pick(count, pool, [&](size_t i) { return passes[i] != 0; });
        EXPECT_TRUE(std::ranges::equal(picked, expected)) << count << " on " << threads;
      }
    }
  }
}

}  // namespace
}  // namespace oarlock
