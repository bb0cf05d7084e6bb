#include "base/half.h"
#include "proto/tablets.pb.h"
#include "tests/support/callback_collective.h"
#include "tests/support/check.h"
#include "tests/support/small_model.h"
#include "trainer/async_loop.h"
#include "trainer/gradient_checks.h"
#include "trainer/sync_loop.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

class CallbackTransport final : public TableTransport {
 public:
  explicit CallbackTransport(std::function<Status(std::span<CallEnvelope>)> exchange)
      : exchange_(std::move(exchange)) {}
  Status Exchange(std::span<CallEnvelope> calls) override { return exchange_(calls); }

 private:
  std::function<Status(std::span<CallEnvelope>)> exchange_;
};

// Has no inputs, and tells when it is no longer held back.
class WatchedSource final : public InputSource {
 public:
  explicit WatchedSource(std::function<void()> let_go) : let_go_(std::move(let_go)) {}
  StatusOr<const StepInput*> Next() override { return absl::OutOfRangeError("no input"); }
  void HoldBack(bool on) override {
    if (!on) let_go_();
  }

 private:
  std::function<void()> let_go_;
};

// A real replica between stand-ins for the pservers and the other trainers.
class StepLoopTest : public testing::Test {
 protected:
  static constexpr int kPservers = 3;

  void SetUp() override {
    *loaded_.task.mutable_manifest() = model_.manifest();
    loaded_.tablets = Must(TabletMap::Create(DealTablets(kPservers)));
    loaded_.dense_optimizer = Must(Optimizer::Create(model_.job().optimizer().dense()));
    loaded_.plan = model_.plan();
    loaded_.replica = Must(MakeCpuReplica(&ops_, &loaded_.plan, model_.FirstDense(), &pool_));
    replica_ = loaded_.replica.get();
  }

  TableClient Tables(bool bf16) {
    auto transport = std::make_unique<CallbackTransport>([this](std::span<CallEnvelope> calls) {
      const bool is_pull = std::holds_alternative<PullCall>(calls[0].call);
      for (int owner = 0; owner < kPservers; ++owner) {
        auto& call = calls[owner].call;
        is_pull ? Serve(owner, std::get<PullCall>(call)) : Serve(owner, std::get<PushCall>(call));
      }
      return Note(is_pull ? "pull" : "push");
    });
    return {&loaded_.plan, std::move(transport), {.pservers = kPservers, .bf16 = bf16}, &pool_};
  }

  SyncLoop Start(bool bf16 = false) {
    return {&loaded_, &recorder_, Tables(bf16),
            std::make_unique<CallbackCollective>([this](std::span<float> sums) {
              sums[0] += others_gradient_;
              return Note("all-reduce");
            }),
            std::make_unique<WatchedSource>([this] { events_when_let_go_ = events_; })};
  }

  void Serve(int owner, PullCall& pull) {
    const PullCall::Table& table = pull.tables[0];
    for (const uint64_t key : table.keys) EXPECT_EQ(loaded_.tablets.OwnerOf(TabletOf(key)), owner);
    EXPECT_EQ(table.weights.size(), table.keys.size() * table.width);
    pulled_floats_[owner] = table.weights.size();
    std::ranges::fill(table.weights, 0.1F);
    std::ranges::fill(pull.dense_weights, 0.01F);
    pull.applied_steps = 9 - owner;
    pull.tables_full = owner == full_pserver_;
  }

  void Serve(int owner, const PushCall& push) {
    const std::span<const float> gradients = push.tables[0].gradients;
    EXPECT_EQ(gradients.size(), pulled_floats_[owner]);
    pushed_.insert(pushed_.end(), gradients.begin(), gradients.end());
    pushed_dense_.insert(pushed_dense_.end(), push.dense_gradients.begin(),
                         push.dense_gradients.end());
  }

  Status Note(const std::string& event) {
    events_.push_back(event);
    return event == failing_event_ ? absl::UnavailableError("it is gone") : OkStatus();
  }

  bool HasUpdated() {
    return Must(replica_->dense->Read())->weights != model_.FirstDense().weights;
  }

  OpRegistry ops_ = BuiltinOps();
  SmallModel model_;
  ThreadPool pool_{2};
  SystemClock clock_;
  PhaseTimer timer_{&clock_};
  LoadedModel loaded_;
  StepRecorder recorder_{&loaded_, &clock_, &timer_};
  Replica* replica_ = nullptr;
  StepInput input_ = model_.Input(1, 100, 1, kPservers);

  std::string failing_event_;
  int full_pserver_ = -1;
  float others_gradient_ = 0;
  std::vector<std::string> events_;
  std::vector<std::string> events_when_let_go_;
  std::array<size_t, kPservers> pulled_floats_{};
  std::vector<float> pushed_;
  std::vector<float> pushed_dense_;
};

TEST_F(StepLoopTest, AStepIsStagedOnEveryPserverBeforeTheAllReduce) {
  const StepTotals totals = Must(Start().Step(input_, /*want_pause=*/true)).value();
  EXPECT_THAT(events_, ElementsAre("pull", "push", "all-reduce"));
  EXPECT_TRUE(totals.rows == 100 && totals.pause && totals.loss_sum > 0);
  EXPECT_TRUE(std::ranges::equal(pushed_, replica_->summer->row_gradients(0)));
  EXPECT_THAT(pushed_dense_, ElementsAre());
  EXPECT_TRUE(HasUpdated());
}

TEST_F(StepLoopTest, ReadingGoesOnOnceThePullHasEnded) {
  Must(Start().Step(input_, false));
  EXPECT_THAT(events_when_let_go_, ElementsAre("pull"));
}

TEST_F(StepLoopTest, AfterALostPeerNothingFollowsAndNoWeightChanges) {
  for (const char* event : {"pull", "push", "all-reduce"}) {
    failing_event_ = event;
    EXPECT_THAT(Start().Step(input_, false), Fails(StatusCode::kUnavailable, "gone"));
    EXPECT_EQ(events_.back(), event);
    EXPECT_FALSE(HasUpdated());
  }
}

TEST_F(StepLoopTest, AStepThatIsNotFiniteIsNotPushedAndItsRowsAreFound) {
  for (const size_t row : {6, 71}) input_.batch.dense[2 * row] = INFINITY;
  EXPECT_THAT(Start().Step(input_, false), Fails(StatusCode::kOutOfRange, "not finite"));
  EXPECT_THAT(events_, ElementsAre("pull"));
  const auto line = [](int number) { return testing::Field(&RowOrigin::line, number); };
  EXPECT_THAT(Must(FindNonFiniteRows(*replica_->summer, input_, 10)),
              ElementsAre(line(7), line(72)));
  EXPECT_THAT(Must(FindNonFiniteRows(*replica_->summer, input_, 1)), ElementsAre(line(7)));
}

TEST_F(StepLoopTest, ASumThatIsNotFiniteIsNotApplied) {
  others_gradient_ = INFINITY;
  EXPECT_THAT(Start().Step(input_, false), Fails(StatusCode::kOutOfRange, "the summed"));
  EXPECT_FALSE(HasUpdated());
}

TEST_F(StepLoopTest, OneFullPserverEndsTheStepAtItsPull) {
  full_pserver_ = 1;
  EXPECT_FALSE(Must(Start().Step(input_, false)).has_value());
  EXPECT_THAT(events_, ElementsAre("pull"));
}

TEST_F(StepLoopTest, WithBf16BothRowsAndGradientsAreRounded) {
  const auto is_rounded = [](std::span<const float> values) {
    std::vector<float> rounded(values.begin(), values.end());
    Bf16::RoundInPlace(rounded);
    return std::ranges::equal(rounded, values);
  };
  for (const bool bf16 : {false, true}) {
    pushed_.clear();
    Must(Start(bf16).Step(input_, false));
    EXPECT_EQ(is_rounded(replica_->runners->rows(0)), bf16);
    EXPECT_EQ(is_rounded(pushed_), bf16);
  }
}

TEST_F(StepLoopTest, AnAsyncAttemptTakesItsDenseWeightsFromThePserversAndPushesTheirGradients) {
  AsyncLoop loop(nullptr, &loaded_, &recorder_, Tables(false));
  EXPECT_EQ(Must(loop.Try(input_)).number, 0);
  pushed_dense_.clear();
  const AsyncLoop::Attempt attempt = Must(loop.Try(input_));
  EXPECT_THAT(events_, ElementsAre("pull", "push", "pull", "push"));
  EXPECT_TRUE(attempt.number == 1 && attempt.pulled.applied_steps == 7 &&
              attempt.totals.rows == 100);
  EXPECT_THAT(Must(replica_->dense->Read())->weights, testing::Each(0.01F));
  const std::span<float> sums = Must(replica_->summer->OwnDenseSums());
  EXPECT_TRUE(std::ranges::equal(pushed_dense_, sums.first(loaded_.plan.dense_floats())));
}

TEST_F(StepLoopTest, AnAsyncAttemptThatIsNotFiniteIsNotPushed) {
  input_.batch.dense[0] = INFINITY;
  EXPECT_THAT(AsyncLoop(nullptr, &loaded_, &recorder_, Tables(false)).Try(input_),
              Fails(StatusCode::kOutOfRange, "not finite"));
  EXPECT_THAT(events_, ElementsAre("pull"));
}

}  // namespace
}  // namespace oarlock
