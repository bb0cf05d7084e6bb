#include "table/tablet_map.h"

#include "proto/tablets.pb.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

TEST(TabletMap, DealingGivesEachPserverOneRunOfNearlyEqualLength) {
  for (const int pservers : {1, 3, 7, kTablets}) {
    const TabletMap map = Must(TabletMap::Create(DealTablets(pservers)));
    EXPECT_EQ(map.pservers(), pservers);
    int next = 0;
    for (int rank = 0; rank < pservers; ++rank) {
      const TabletSet own = map.TabletsOf(rank);
      EXPECT_LE(own.count() - kTablets / pservers, 1);
      for (size_t left = own.count(); left > 0; --left, ++next)
        ASSERT_TRUE(own[next] && map.OwnerOf(next) == rank);
    }
    EXPECT_EQ(next, kTablets);
  }
  EXPECT_EQ(TabletMap().TabletsOf(0), AllTablets());
}

TEST(TabletMap, AMapThatLeavesATabletWithoutAnOwnerIsRefused) {
  EXPECT_THAT(TabletMap::Create({}), IsMistake("must give each"));
  for (const int owner : {-1, 2}) {
    pb::TabletMap message = DealTablets(2);
    message.set_owners(5, owner);
    EXPECT_THAT(TabletMap::Create(message), IsMistake("one of 2 pservers"));
  }
}

}  // namespace
}  // namespace oarlock
