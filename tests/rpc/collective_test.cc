#include "rpc/collective.h"

#include <csignal>
#include <latch>
#include <thread>

#include "base/random.h"
#include "tests/support/check.h"
#include "tests/support/rendezvous.h"

namespace oarlock {
namespace {

// Runs `body` for each rank, on threads that are connected over loopback. No body starts before all
// ranks are connected: one that left sooner would fail a slower rank's connect.
void RunRanks(int size, const std::function<void(int, std::unique_ptr<Collective>)>& body) {
  std::signal(SIGPIPE, SIG_IGN);
  Rendezvous store;
  std::latch connected(size);
  std::vector<std::jthread> threads(size);
  for (int rank = 0; rank < size; ++rank) {
    threads[rank] = std::jthread([&, rank] {
      auto collective = Must(ConnectGloo(store.Join(rank, size), "127.0.0.1"));
      connected.arrive_and_wait();
      body(rank, std::move(collective));
    });
  }
}

TEST(Gloo, EveryRankGetsTheSameSum) {
  for (const int size : {1, 2, 3, 5, 7}) {
    for (const size_t floats : {1, 4, 1001, 65536, 300001}) {
      std::vector<std::vector<float>> values(size, std::vector<float>(floats));
      std::vector<double> expected(floats);
      Random random({floats});
      for (auto& own : values) {
        for (size_t i = 0; i < floats; ++i) expected[i] += size * (own[i] = random.Uniform(-1, 1));
      }
      RunRanks(size, [&](int rank, std::unique_ptr<Collective> collective) {
        for (int round = 0; round < 2; ++round)
          EXPECT_TRUE(collective->AllReduce(values[rank]).ok());
      });
      for (size_t i = 0; i < floats; ++i)
        ASSERT_NEAR(values[0][i], expected[i], 1e-4) << size << " " << floats;
      for (const auto& own : values) ASSERT_TRUE(own == values[0]);
    }
  }
}

// Their ports decide which of two ranks dials and which waits, so some rounds leave each behind.
TEST(Gloo, ConnectingEndsWhenItIsCalledOffThoughAPeerGaveItsAddressAndLeft) {
  std::signal(SIGPIPE, SIG_IGN);
  for (int round = 0; round < 16; ++round) {
    Rendezvous store;
    Group leaver = store.Join(0, 2);
    leaver.get = [](const std::string&) { return absl::AbortedError("called off"); };
    EXPECT_FALSE(ConnectGloo(leaver, "127.0.0.1").ok());
    Group stayer = store.Join(1, 2);
    stayer.timeout_seconds = 3600;
    stayer.wanted = [asked = 0]() mutable {
      return ++asked < 5 ? OkStatus() : absl::AbortedError("called off");
    };
    EXPECT_TRUE(IsTransient(ConnectGloo(stayer, "127.0.0.1").status()));
  }
}

TEST(Gloo, APeerThatLeavesIsAnError) {
  for (const size_t floats : {100, 300000}) {
    RunRanks(3, [&](int rank, std::unique_ptr<Collective> collective) {
      std::vector<float> values(floats);
      if (rank == 1) return;
      EXPECT_THAT(collective->AllReduce(values),
                  Fails(StatusCode::kUnavailable, "all-reduce failed"));
    });
  }
}

}  // namespace
}  // namespace oarlock
