#include "trainer/step_runner.h"

#include "base/half.h"
#include "table/tablet.h"
#include "tests/support/check.h"
#include "tests/support/small_model.h"

namespace oarlock {
namespace {

using Kind = TableCall::Kind;
using testing::ElementsAre;

class CallbackTransport final : public TableTransport {
 public:
  explicit CallbackTransport(std::function<Status(std::span<TableCall>)> exchange)
      : exchange_(std::move(exchange)) {}
  Status Exchange(std::span<TableCall> calls) override { return exchange_(calls); }

 private:
  std::function<Status(std::span<TableCall>)> exchange_;
};

// A real replica between stand-ins for the pservers and the other trainers.
class StepRunnerTest : public testing::Test {
 protected:
  static constexpr int kPservers = 3;

  StepRunner Start(bool bf16 = false) {
    auto tables = std::make_unique<CallbackTransport>([this](std::span<TableCall> calls) {
      for (int owner = 0; owner < kPservers; ++owner) Serve(owner, calls[owner]);
      return Note(calls[0].kind == Kind::kPull ? "pull" : "push");
    });
    return {
        {&model_.plan(), replica_.get(), &timer_,
         Must(Optimizer::Create(model_.job().optimizer().dense())), Schedule(model_.manifest())},
        TableClient(model_.plan(), std::move(tables), {}, 0, kPservers, bf16, &pool_),
        std::make_unique<CallbackCollective>([this](std::span<float> sums) {
          sums[0] += others_gradient_;
          return Note("all-reduce");
        })};
  }

  void Serve(int owner, TableCall& call) {
    const TableSlice& slice = call.tables[0];
    for (const uint64_t key : slice.keys) EXPECT_EQ(OwnerOf(TabletOf(key), kPservers), owner);
    EXPECT_EQ(slice.values.size(), slice.keys.size() * slice.width);
    if (call.kind == Kind::kPull) std::ranges::fill(slice.values, 0.1F);
    if (call.kind == Kind::kPush)
      pushed_.insert(pushed_.end(), slice.values.begin(), slice.values.end());
    call.tables_full = owner == full_pserver_;
  }

  Status Note(const std::string& event) {
    events_.push_back(event);
    return event == failing_event_ ? absl::UnavailableError("it is gone") : OkStatus();
  }

  bool HasUpdated() { return Must(replica_->Dense())->weights != model_.FirstDense().weights; }

  OpRegistry ops_ = BuiltinOps();
  SmallModel model_;
  ThreadPool pool_{2};
  SystemClock clock_;
  PhaseTimer timer_{&clock_};
  std::unique_ptr<Replica> replica_ =
      Must(MakeCpuReplica(&ops_, &model_.plan(), model_.FirstDense(), &pool_));
  StepInput input_ = model_.Input(1, 100, 1, kPservers);

  std::string failing_event_;
  int full_pserver_ = -1;
  float others_gradient_ = 0;
  std::vector<std::string> events_;
  std::vector<float> pushed_;
};

TEST_F(StepRunnerTest, AStepIsStagedOnEveryPserverBeforeTheAllReduce) {
  const StepTotals totals = Must(Start().Train(input_, 0, /*want_pause=*/true));
  EXPECT_THAT(events_, ElementsAre("pull", "push", "all-reduce"));
  EXPECT_TRUE(totals.rows == 100 && totals.pause && totals.loss_sum > 0);
  EXPECT_TRUE(std::ranges::equal(pushed_, replica_->row_gradients(0)));
  EXPECT_TRUE(HasUpdated());
}

TEST_F(StepRunnerTest, AfterALostPeerNothingFollowsAndNoWeightChanges) {
  for (const char* event : {"pull", "push", "all-reduce"}) {
    failing_event_ = event;
    EXPECT_THAT(Start().Train(input_, 0, false), Fails(StatusCode::kUnavailable, "gone"));
    EXPECT_EQ(events_.back(), event);
    EXPECT_FALSE(HasUpdated());
  }
}

TEST_F(StepRunnerTest, AStepThatIsNotFiniteIsNotPushedAndItsRowsAreFound) {
  for (const size_t row : {6, 71}) input_.batch.dense[2 * row] = INFINITY;
  StepRunner runner = Start();
  EXPECT_THAT(runner.Train(input_, 0, false), Fails(StatusCode::kOutOfRange, "not finite"));
  EXPECT_THAT(events_, ElementsAre("pull"));
  const auto line = [](int number) { return testing::Field(&RowOrigin::line, number); };
  EXPECT_THAT(Must(runner.FindNonFiniteRows(input_, 10)), ElementsAre(line(7), line(72)));
  EXPECT_THAT(Must(runner.FindNonFiniteRows(input_, 1)), ElementsAre(line(7)));
}

TEST_F(StepRunnerTest, ASumThatIsNotFiniteIsNotApplied) {
  others_gradient_ = INFINITY;
  EXPECT_THAT(Start().Train(input_, 0, false), Fails(StatusCode::kOutOfRange, "the summed"));
  EXPECT_FALSE(HasUpdated());
}

TEST_F(StepRunnerTest, OneFullPserverEndsTheStepAtItsPull) {
  full_pserver_ = 1;
  StepRunner runner = Start();
  EXPECT_EQ(Must(runner.Train(input_, 0, false)).rows, 0);
  EXPECT_TRUE(runner.tables_full());
  EXPECT_THAT(events_, ElementsAre("pull"));
}

TEST_F(StepRunnerTest, WithBf16BothRowsAndGradientsAreRounded) {
  const auto is_rounded = [](std::span<const float> values) {
    std::vector<float> rounded(values.begin(), values.end());
    Bf16::RoundInPlace(rounded);
    return std::ranges::equal(rounded, values);
  };
  for (const bool bf16 : {false, true}) {
    pushed_.clear();
    Must(Start(bf16).Train(input_, 0, false));
    EXPECT_EQ(is_rounded(replica_->rows(0)), bf16);
    EXPECT_EQ(is_rounded(pushed_), bf16);
  }
}

}  // namespace
}  // namespace oarlock
