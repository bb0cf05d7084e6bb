#include "pserver/memory_watch.h"

#include "tests/support/check.h"

namespace oarlock {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kGiB = int64_t{1} << 30;

// A container that holds `sharers` pservers, whose tables grow alike.
struct Container {
  int64_t limit;
  int sharers = 1;
  int64_t others = 50 * kMiB;
  int64_t tables = 0;
  int reads = 0;

  int64_t free() const { return limit - others - sharers * tables; }

  MemoryWatch Watch(int pservers) {
    const auto read = [this] {
      ++reads;
      return std::vector<MemoryLimit>{{"the machine", 1024 * kGiB, 1000 * kGiB},
                                      {"the container", limit, free()}};
    };
    return {read, {.pservers = pservers}, tables};
  }
  // Until there is a shortage, or the tables have `most`.
  void Grow(MemoryWatch& watch, int64_t step_bytes, int64_t most = INT64_MAX) {
    while (watch.shortage().empty() && tables < most) watch.NoteStep(tables += step_bytes, 0);
  }
};

TEST(MemoryWatchTest, ItStopsWithRoomToSaveAndNotMuchMore) {
  for (const int64_t limit : {512 * kMiB, 8 * kGiB, 256 * kGiB}) {
    for (const auto& [pservers, sharers] : {std::pair{1, 1}, {4, 4}, {16, 1}}) {
      Container container{limit, sharers};
      MemoryWatch watch = container.Watch(pservers);
      container.Grow(watch, limit / 100'000);
      EXPECT_THAT(watch.shortage(), testing::HasSubstr("the container"));
      EXPECT_GT(container.free(), sharers * container.tables / 8);
      EXPECT_GT(sharers * container.tables, limit * (limit > kGiB ? 82 : 64) / 100);
      EXPECT_LT(container.reads, 150);  // In some 20,000 steps or more.
    }
  }
}

TEST(MemoryWatchTest, ItLeavesRoomForTheStepsUnderWay) {
  Container container{kGiB};
  MemoryWatch watch = container.Watch(1);
  container.Grow(watch, 200 * kMiB);
  EXPECT_GT(container.free(), 200 * kMiB);
}

TEST(MemoryWatchTest, TablesThatDoNotGrowOrAreSmallStopNothing) {
  Container full{.limit = kGiB, .tables = 970 * kMiB};
  MemoryWatch steady = full.Watch(1);
  for (int step = 0; step < 100; ++step) steady.NoteStep(full.tables - step % 2 * kMiB, 0);
  EXPECT_EQ(steady.shortage(), "");
  EXPECT_EQ(full.reads, 0);

  Container crowded{.limit = 64 * kGiB, .others = 64 * kGiB - 100 * kMiB};
  MemoryWatch small = crowded.Watch(1);
  crowded.Grow(small, kMiB, 50 * kMiB);
  EXPECT_EQ(small.shortage(), "");
}

}  // namespace
}  // namespace oarlock
