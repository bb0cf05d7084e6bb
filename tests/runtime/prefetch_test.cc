#include "runtime/prefetch.h"

#include <atomic>

#include "tests/support/check.h"

namespace oarlock {
namespace {

// Notes, for each input, how many had been asked for when its read began.
class PrefetchTest : public testing::Test {
 protected:
  static constexpr int kSteps = 200;

  InputReader Reader() {
    return [this](StepInput& input) {
      input.step = begun_;
      asked_at_read_.push_back(asked_);
      ++begun_;
      begun_.notify_all();
      return OkStatus();
    };
  }

  void AwaitBegun(int count) {
    for (int seen = begun_; seen < std::min(count, kSteps); seen = begun_) begun_.wait(seen);
  }

  std::atomic<int> begun_ = 0;
  std::atomic<int> asked_ = 0;
  std::vector<int> asked_at_read_;
};

TEST_F(PrefetchTest, AReadThatIsHeldBackStartsOnlyOnceItIsLetGo) {
  constexpr int kAhead = 4;
  {
    PrefetchedInput source(Reader(), kSteps);
    for (int step = 0; step < kSteps; ++step) {
      AwaitBegun(step + kAhead);
      source.HoldBack(true);
      EXPECT_EQ(Must(source.Next())->step, step);
      std::this_thread::yield();
      ++asked_;
      source.HoldBack(false);
    }
  }
  for (int step = kAhead; step < kSteps; ++step) EXPECT_EQ(asked_at_read_[step], step - kAhead + 1);
}

TEST_F(PrefetchTest, ASourceThatStaysHeldBackStillGivesEveryInput) {
  PrefetchedInput source(Reader(), kSteps);
  source.HoldBack(true);
  for (int step = 0; step < kSteps; ++step) {
    EXPECT_EQ(Must(source.Next())->step, step);
    if (step + 2 < kSteps) {
      EXPECT_EQ(source.Peek(2)->step, step + 2);
    }
  }
}

TEST_F(PrefetchTest, AnErrorAheadShowsOnlyAtItsTurn) {
  const auto check = [](InputSource&& source) {
    const StepInput* first = Must(source.Next());
    EXPECT_EQ(source.Peek(2), nullptr);
    EXPECT_EQ(source.Peek(1)->step, 1);
    EXPECT_EQ(first->step, 0);
    EXPECT_EQ(Must(source.Next())->step, 1);
    EXPECT_THAT(source.Next(), Fails(StatusCode::kDataLoss, "third"));
  };
  const InputReader read = [step = 0](StepInput& input) mutable {
    input.step = step++;
    return input.step == 2 ? absl::DataLossError("the third is damaged") : OkStatus();
  };
  check(PrefetchedInput(read, kSteps));
  check(DirectInput(read));
}

}  // namespace
}  // namespace oarlock
