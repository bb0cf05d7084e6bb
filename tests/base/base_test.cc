#include <atomic>
#include <latch>
#include <thread>

#include "base/sealed.h"
#include "base/storage.h"
#include "base/thread_pool.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

TEST(Text, EscapesWhatWouldBreakALogOrATsv) {
  EXPECT_EQ(Escape("a\tb\n\\ \xC3\xA9 \xFF \xED\xA0\x80 \xC3"),
            "a\\x09b\\x0a\\\\ \xC3\xA9 \\xff \\xed\\xa0\\x80 \\xc3");
  EXPECT_EQ(Quote(std::string(100, 'x')), "'" + std::string(60, 'x') + "...'");
  EXPECT_EQ(WithCommas(-123456) + " " + WithCommas(999) + " " + Count(1000, "row"),
            "-123,456 999 1,000 rows");
}

TEST(Sealed, AnyChangedOrMissingByteIsNoticed) {
  const Format format{"TESTTEST", 2};
  const std::string sealed = format.Seal("payload");
  EXPECT_EQ(Must(format.Unseal(sealed)), "payload");
  for (size_t i = 0; i < sealed.size(); ++i) {
    std::string changed = sealed;
    changed[i] ^= 1;
    EXPECT_FALSE(format.Unseal(changed).ok()) << i;
    EXPECT_FALSE(format.Unseal(std::string_view(sealed).substr(0, i)).ok()) << i;
  }
  EXPECT_THAT((Format{"TESTTEST", 1}.Unseal(sealed)),
              Fails(StatusCode::kUnimplemented, "format version 2"));
}

TEST(Storage, OneOfManyRacingCreatorsWins) {
  const TempDir dir;
  LocalStorage storage;
  const std::string path = dir.path() + "/new/claim";
  std::atomic<int> winners = 0;
  std::atomic<int> winner = -1;
  {
    std::array<std::jthread, 8> threads;
    for (int i = 0; i < 8; ++i) {
      threads[i] = std::jthread([&, i] {
        const Status status = storage.CreateIfAbsent(path, Cat(i));
        EXPECT_TRUE(status.ok() || absl::IsAlreadyExists(status)) << status;
        if (status.ok() && ++winners == 1) winner = i;
      });
    }
  }
  EXPECT_EQ(winners, 1);
  EXPECT_EQ(Must(storage.ReadAll(path)), Cat(winner.load()));
  EXPECT_THAT(Must(storage.List(dir.path() + "/new")), testing::ElementsAre("claim"));
}

TEST(ThreadPool, EachTaskRunsOnceEvenWithSeveralCallers) {
  ThreadPool pool(3);
  const auto call = [&] {
    for (int round = 0; round < 2000; ++round) {
      std::vector<int> runs(round % 9);
      pool.Run(static_cast<int>(runs.size()), [&](int task, int) { ++runs[task]; });
      ASSERT_THAT(runs, testing::Each(1));
    }
  };
  const auto call_at_low_priority = [&] {
    for (int round = 0; round < 2000; ++round) {
      std::vector<int> runs(round % 9);
      pool.RunAtLowPriority(static_cast<int>(runs.size()), [&](int task) { ++runs[task]; });
      ASSERT_THAT(runs, testing::Each(1));
    }
  };
  const std::array others = {std::jthread(call), std::jthread(call_at_low_priority),
                             std::jthread(call_at_low_priority)};
  call();
}

TEST(ThreadPool, BlockedTasksOfLowPriorityHoldUpNoUrgentLoop) {
  ThreadPool pool(2);
  std::latch blocked(2);
  std::latch released(1);
  const std::jthread reader([&] {
    pool.RunAtLowPriority(2, [&](int) {
      blocked.count_down();
      released.wait();
    });
  });
  blocked.wait();
  std::vector<int> threads(4, -1);
  pool.Run(4, [&](int task, int thread) { threads[task] = thread; });
  released.count_down();
  EXPECT_THAT(threads, testing::Each(0));
}

}  // namespace
}  // namespace oarlock
