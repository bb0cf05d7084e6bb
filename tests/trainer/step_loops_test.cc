#include "base/half.h"
#include "proto/tablets.pb.h"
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
  using Calls = std::span<CallEnvelope* const>;

  explicit CallbackTransport(std::function<Status(Calls)> exchange)
      : exchange_(std::move(exchange)) {}
  Status Send(Calls calls) override {
    calls_ = calls;
    return OkStatus();
  }
  Status Receive() override { return exchange_(calls_); }

 private:
  std::function<Status(Calls)> exchange_;
  Calls calls_;
};

// Shows the inputs after the first, as far as there are any, and tells when it is let go.
class WatchedSource final : public InputSource {
 public:
  WatchedSource(const std::vector<StepInput>* later, std::function<void()> let_go)
      : later_(later), let_go_(std::move(let_go)) {}
  StatusOr<const StepInput*> Next() override { return absl::OutOfRangeError("no input"); }
  const StepInput* Peek(int count) override {
    return count <= std::ssize(*later_) ? &(*later_)[count - 1] : nullptr;
  }
  void HoldBack(bool on) override {
    if (!on && std::exchange(is_held_, false)) let_go_();
    is_held_ = on;
  }

 private:
  const std::vector<StepInput>* later_;
  std::function<void()> let_go_;
  bool is_held_ = true;
};

// A real replica between stand-ins for the pservers and the other trainers.
class StepLoopTest : public testing::Test {
 protected:
  static constexpr int kPservers = 3;

  void SetUp() override {
    *loaded_.task.mutable_manifest() = model_.manifest();
    loaded_.task.mutable_manifest()->add_files()->set_path("f");
    loaded_.tablets = Must(TabletMap::Create(DealTablets(kPservers)));
    loaded_.dense_optimizer = Must(Optimizer::Create(model_.job().optimizer().dense()));
    loaded_.plan = model_.plan();
    loaded_.replica = Must(MakeCpuReplica(&ops_, &loaded_.plan, model_.FirstDense(), &pool_));
    replica_ = loaded_.replica.get();
  }

  TableClient Tables(bool bf16) {
    auto transport = std::make_unique<CallbackTransport>([this](CallbackTransport::Calls calls) {
      std::string event;
      for (int owner = 0; owner < kPservers; ++owner)
        event = std::visit([&](auto& call) { return Serve(owner, call); }, calls[owner]->call);
      return Note(event);
    });
    return {&loaded_.plan, std::move(transport), {.pservers = kPservers, .bf16 = bf16}, &pool_};
  }

  SyncLoop Start(bool bf16 = false, bool all_reduces = true) {
    auto collective = std::make_unique<CallbackCollective>([this](std::span<float> sums) {
      sums[0] += others_gradient_;
      return Note("all-reduce");
    });
    return {&loaded_, &recorder_, Tables(bf16), all_reduces ? std::move(collective) : nullptr,
            std::make_unique<WatchedSource>(&later_, [this] { events_.emplace_back("read"); })};
  }

  // The first step of a run of `steps`. The events start with its compute.
  StatusOr<std::optional<StepTotals>> Step(SyncLoop loop, bool want_pause = false,
                                           int64_t steps = 1) {
    OARLOCK_TRY(loop.Open(input_, steps));
    opening_events_ = std::exchange(events_, {});
    return loop.Step(input_, steps, want_pause);
  }

  std::string Serve(int owner, StepCall& call) {
    const StepCall::Table& table = call.tables[0];
    for (const uint64_t key : table.keys) EXPECT_EQ(loaded_.tablets.OwnerOf(TabletOf(key)), owner);
    std::string event;
    if (call.pushed_step) {
      Serve(owner, PushCall{.tables = {{table.width, table.gradients}}});
      event += "push ";
    }
    if (call.pulls) {
      EXPECT_EQ(table.weights.size(), announced_keys_[owner] * table.width);
      pulled_floats_[owner] = table.weights.size();
      std::ranges::fill(table.weights, 0.1F);
      event += "pull ";
    }
    announced_keys_[owner] = table.keys.size();
    if (!table.keys.empty()) event += "announce ";
    pushed_dense_.insert(pushed_dense_.end(), call.dense_sums.begin(), call.dense_sums.end());
    for (float& value : call.dense_sums) value *= 2;
    call.tables_full = owner == full_pserver_;
    return event.substr(0, event.size() - 1);
  }

  static std::string Serve(int /*owner*/, const LookupCall& /*lookup*/) { return "lookup"; }

  std::string Serve(int owner, PullCall& pull) {
    const PullCall::Table& table = pull.tables[0];
    for (const uint64_t key : table.keys) EXPECT_EQ(loaded_.tablets.OwnerOf(TabletOf(key)), owner);
    EXPECT_EQ(table.weights.size(), table.keys.size() * table.width);
    pulled_floats_[owner] = table.weights.size();
    std::ranges::fill(table.weights, 0.1F);
    std::ranges::fill(pull.dense_weights, 0.01F);
    pull.applied_steps = 9 - owner;
    return "pull";
  }

  std::string Serve(int owner, const PushCall& push) {
    const std::span<const float> gradients = push.tables[0].gradients;
    EXPECT_EQ(gradients.size(), pulled_floats_[owner]);
    pushed_.insert(pushed_.end(), gradients.begin(), gradients.end());
    pushed_dense_.insert(pushed_dense_.end(), push.dense_gradients.begin(),
                         push.dense_gradients.end());
    return "push";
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
  std::vector<StepInput> later_;

  std::string failing_event_;
  int full_pserver_ = -1;
  float others_gradient_ = 0;
  std::vector<std::string> events_;
  std::vector<std::string> opening_events_;
  std::array<size_t, kPservers> announced_keys_{};
  std::array<size_t, kPservers> pulled_floats_{};
  std::vector<float> pushed_;
  std::vector<float> pushed_dense_;
};

TEST_F(StepLoopTest, AStepIsOnEveryPserverBeforeTheAllReduce) {
  const StepTotals totals = Must(Step(Start(), /*want_pause=*/true)).value();
  EXPECT_THAT(events_, ElementsAre("push", "all-reduce"));
  EXPECT_TRUE(totals.rows == 100 && totals.pause && totals.loss_sum > 0);
  EXPECT_TRUE(std::ranges::equal(pushed_, replica_->summer->row_gradients(0)));
  EXPECT_THAT(pushed_dense_, ElementsAre());
  EXPECT_TRUE(HasUpdated());
}

TEST_F(StepLoopTest, WithNoCollectiveThePserversSumTheDenseGradientsInTheSameCall) {
  EXPECT_EQ(Must(Step(Start(false, /*all_reduces=*/false))).value().rows, 200);
  EXPECT_THAT(events_, ElementsAre("push"));
  for (float& value : pushed_dense_) value *= 2;
  EXPECT_TRUE(std::ranges::equal(pushed_dense_, replica_->summer->reduced()[0].values));
  EXPECT_TRUE(HasUpdated());
}

TEST_F(StepLoopTest, OneCallPushesAStepPullsTheNextAndAnnouncesTheOneAfter) {
  for (const int rows : {7, 300}) later_.push_back(model_.Input(rows, rows, 1, kPservers));
  Must(Step(Start(), false, 3));
  EXPECT_THAT(opening_events_, ElementsAre("read", "announce", "pull announce"));
  EXPECT_THAT(events_, ElementsAre("push pull announce", "all-reduce"));
  Must(Step(Start(), false, 2));
  EXPECT_THAT(events_, ElementsAre("push pull", "all-reduce"));
}

TEST_F(StepLoopTest, AStepIsMadeThoughTheNextInputCannotBeRead) {
  Must(Step(Start(), false, 3));
  EXPECT_THAT(events_, ElementsAre("push", "all-reduce"));
  EXPECT_TRUE(HasUpdated());
}

TEST_F(StepLoopTest, AfterALostPeerNothingFollowsAndNoWeightChanges) {
  for (const char* event : {"announce", "pull", "push", "all-reduce"}) {
    failing_event_ = event;
    EXPECT_THAT(Step(Start()), Fails(StatusCode::kUnavailable, "gone"));
    EXPECT_EQ(events_.back(), event);
    EXPECT_FALSE(HasUpdated());
  }
}

TEST_F(StepLoopTest, AStepThatIsNotFiniteIsNotPushedAndItsRowsAreFound) {
  for (const size_t row : {6, 71}) input_.batch.dense[2 * row] = INFINITY;
  EXPECT_THAT(Step(Start()), Fails(StatusCode::kOutOfRange, "not finite for rows f:7, f:72."));
  EXPECT_THAT(events_, ElementsAre());
  const auto line = [](int number) { return testing::Field(&RowOrigin::line, number); };
  EXPECT_THAT(Must(FindNonFiniteRows(*replica_->summer, input_, 10)),
              ElementsAre(line(7), line(72)));
  EXPECT_THAT(Must(FindNonFiniteRows(*replica_->summer, input_, 1)), ElementsAre(line(7)));
}

TEST_F(StepLoopTest, ASumThatIsNotFiniteIsNotApplied) {
  others_gradient_ = INFINITY;
  EXPECT_THAT(Step(Start()), Fails(StatusCode::kOutOfRange, "the summed"));
  EXPECT_FALSE(HasUpdated());
}

TEST_F(StepLoopTest, OneFullPserverEndsTheStepAtItsPull) {
  full_pserver_ = 1;
  EXPECT_FALSE(Must(Step(Start())).has_value());
  EXPECT_THAT(events_, ElementsAre());
}

TEST_F(StepLoopTest, WithBf16BothRowsAndGradientsAreRounded) {
  const auto is_rounded = [](std::span<const float> values) {
    std::vector<float> rounded(values.begin(), values.end());
    Bf16::RoundInPlace(rounded);
    return std::ranges::equal(rounded, values);
  };
  for (const bool bf16 : {false, true}) {
    pushed_.clear();
    Must(Step(Start(bf16)));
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
