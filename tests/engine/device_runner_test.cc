#include "engine/step/device_runner.h"

#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

std::vector<Range> TilesOf(Tiling tiling, Range rows) {
  std::vector<Range> tiles(tiling.Count(rows));
  for (size_t i = 0; i < tiles.size(); ++i) tiles[i] = tiling.Tile(rows, i);
  return tiles;
}

// Trained weights and stored scores depend on these cuts.
TEST(Tiling, TrainingCutsEvenlyAndServingFillsEachTile) {
  EXPECT_THAT(TilesOf({4, true}, {1, 10}), ElementsAre(Range{1, 4}, Range{4, 7}, Range{7, 10}));
  EXPECT_THAT(TilesOf({4, false}, {1, 10}), ElementsAre(Range{1, 5}, Range{5, 9}, Range{9, 10}));
  for (const bool even : {false, true}) {
    EXPECT_THAT(TilesOf({4, even}, {0, 8}), ElementsAre(Range{0, 4}, Range{4, 8}));
    EXPECT_THAT(TilesOf({.even = even}, {3, 5000}), ElementsAre(Range{3, 5000}));
    EXPECT_THAT(TilesOf({4, even}, {3, 3}), ElementsAre());
  }
}

}  // namespace
}  // namespace oarlock
