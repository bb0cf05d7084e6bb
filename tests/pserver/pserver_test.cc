#include "pserver/pserver.h"

#include <deque>

#include "tests/pserver/load_task.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

// One weight a row, starting at 0, under SGD with a rate of 1. Two trainers push one row each.
class PserverTest : public testing::Test {
 protected:
  struct Sent {
    std::vector<uint64_t> keys;
    std::vector<uint32_t> features;
    std::vector<float> gradients;
    std::vector<float> weights;
    std::vector<uint8_t> has_rows;
    std::vector<float> dense;
    CallEnvelope call;

    bool waits() const { return !call.result.has_value(); }
    Status status() const { return call.result.value_or(absl::UnknownError("it still waits")); }
  };

  void SetUp() override {
    Must(pserver_.Load(task_));
    for (const int64_t round : {0, 1}) {
      Call(round, 0);
      Must(Call(round, 1).status());
    }
  }

  Sent& Send(Sent& sent, int sender, const auto& call) {
    sent.call = {{0, view_}, sender, call};
    pserver_.Submit(&sent.call);
    return sent;
  }
  // Round 2 pushes step 0. In each step, sender 0 has keys 1 and 2, and sender 1 has keys 2 and 3.
  Sent& Call(int64_t round, int sender, float gradient = 2, size_t pushed = 2) {
    const size_t pulled = round > 0 ? 2 : 0;
    Sent& sent = sent_.emplace_back(Sent{{sender + 1U, sender + 2U},
                                         {0, 0},
                                         std::vector(round > 1 ? pushed : 0, gradient),
                                         std::vector<float>(pulled, 7),
                                         std::vector<uint8_t>(pulled, 7),
                                         {sender + 1.0F}});
    StepCall call{
        .round = round,
        .rows = 1,
        .pulls = round > 0,
        .tables = {{1, sent.gradients, sent.weights, sent.has_rows, sent.keys, sent.features}},
        .dense_sums = sent.dense};
    if (round > 1) call.pushed_step = round - 2;
    return Send(sent, sender, call);
  }
  void Step(int64_t step) {
    Call(step + 2, 0);
    Must(Call(step + 2, 1).status());
  }
  Sent& Lookup(const std::vector<uint64_t>& keys) {
    Sent& sent = sent_.emplace_back(Sent{.keys = keys,
                                         .weights = std::vector<float>(keys.size(), 7),
                                         .has_rows = std::vector<uint8_t>(keys.size(), 7)});
    return Send(sent, 0, LookupCall{.tables = {{1, sent.keys, sent.weights, sent.has_rows}}});
  }
  std::vector<float> Weights() { return Lookup({1, 2, 3}).weights; }

  // Starts a view that keeps the tables.
  Status Regroup(int64_t steps) {
    task_.mutable_term()->set_view(++view_);
    task_.mutable_load()->set_keep_tables(true);
    task_.mutable_load()->mutable_manifest()->mutable_progress()->set_step(steps);
    return pserver_.Load(task_);
  }

  LocalStorage storage_;
  ThreadPool pool_{1};
  pb::Task task_ = PserverLoadTask(
      "model {type: 'lr' init_stddev: 0} optimizer {sparse {type: 'sgd' lr: 1}}", 2);
  std::deque<Sent> sent_;
  Pserver pserver_{&storage_, &pool_};
  int64_t view_ = 0;
};

TEST_F(PserverTest, NothingChangesUntilEveryTrainerHasPushed) {
  const Sent& first = Call(2, 1);
  EXPECT_TRUE(first.waits());
  EXPECT_THAT(Weights(), ElementsAre(0, 0, 0));
  EXPECT_EQ(pserver_.Report().table_rows(), 0);
  const Sent& second = Call(2, 0);
  EXPECT_THAT(second.weights, ElementsAre(-1, -2));
  EXPECT_THAT(first.weights, ElementsAre(-2, -1));
  EXPECT_EQ(pserver_.Report().table_rows(), 3);
  for (const Sent* sent : {&first, &second}) EXPECT_THAT(sent->dense, ElementsAre(3));
}

TEST_F(PserverTest, PullsAndLookupsTellWhichKeysHaveRows) {
  EXPECT_THAT(sent_.back().has_rows, ElementsAre(0, 0));
  Step(0);
  EXPECT_THAT(sent_.back().has_rows, ElementsAre(1, 1));
  const Sent& lookup = Lookup({9, 2});
  EXPECT_THAT(lookup.has_rows, ElementsAre(0, 1));
  EXPECT_THAT(lookup.weights, ElementsAre(0, -2));
}

TEST_F(PserverTest, ARepeatAtAnyTimeChangesNothing) {
  const auto is_refused = Fails(StatusCode::kAborted, "out of turn");
  EXPECT_THAT(Call(1, 0).status(), is_refused);
  Call(2, 0);
  EXPECT_THAT(Call(2, 0).status(), is_refused);
  Must(Call(2, 1).status());
  EXPECT_THAT(Call(2, 1).status(), is_refused);
  EXPECT_THAT(Weights(), ElementsAre(-1, -2, -1));
  EXPECT_TRUE(std::ranges::none_of(sent_, &Sent::waits));
}

TEST_F(PserverTest, AStepThatOneTrainerLeftIsNotApplied) {
  pserver_.Withdraw(&Call(2, 0).call);
  const Sent& survivor = Call(2, 1);
  pb::SaveTask save;
  save.set_step(1);
  EXPECT_FALSE(pserver_.BeginCut(save).ok());
  Must(Regroup(0));
  EXPECT_THAT(Weights(), ElementsAre(0, 0, 0));
  EXPECT_THAT(survivor.status(), Fails(StatusCode::kAborted, "members have changed"));
}

TEST_F(PserverTest, TheLastStepIsTakenBackIfATrainerDidNotApplyIt) {
  Step(0);
  Step(1);
  Must(Regroup(1));
  EXPECT_THAT(Weights(), ElementsAre(-1, -2, -1));
  EXPECT_THAT(Regroup(0), Fails(StatusCode::kAborted, "at step 1, not 0"));
}

TEST_F(PserverTest, NoMoreThanOneStepIsTakenBack) {
  Step(0);
  Step(1);
  EXPECT_THAT(Regroup(0), Fails(StatusCode::kAborted, "at step 2, not 0"));
}

TEST_F(PserverTest, StaleAndMalformedCallsAreRefused) {
  EXPECT_THAT(Call(2, 2).status(), IsMistake("no trainer 2"));
  EXPECT_THAT(Call(2, 0, 1, /*pushed=*/1).status(), IsMistake("does not fit the pull"));
  Sent& sent = sent_.emplace_back(Sent{.dense = {1}});
  EXPECT_THAT(Send(sent, 0, StepCall{.round = 2, .pulls = true, .tables = {{1}}}).status(),
              IsMistake("does not fit the keys"));
  EXPECT_THAT(Send(sent, 0, StepCall{.round = 2}).status(), IsMistake("not the model's"));
  EXPECT_THAT(Send(sent, 0, PushCall{.tables = {{1}}}).status(), IsMistake("for async training"));
  EXPECT_THAT(Send(sent, 0, PushCall{.tables = {{1}}, .dense_gradients = sent.dense}).status(),
              IsMistake("dense parameters are not this pserver's"));
  Call(2, 1);
  EXPECT_THAT(Send(sent, 0, StepCall{.round = 2, .tables = {{1}}}).status(),
              IsMistake("differ in what they push"));
  view_ = 7;
  EXPECT_THAT(Call(2, 0).status(), Fails(StatusCode::kAborted, "not this pserver's"));
}

TEST_F(PserverTest, ASumThatOverflowsVetoesTheStep) {
  const Sent& first = Call(2, 0, 3e38F);
  EXPECT_THAT(Call(2, 1, 3e38F).status(), Fails(StatusCode::kOutOfRange, "not finite"));
  EXPECT_FALSE(first.status().ok());
  EXPECT_THAT(Call(3, 0).status(), Fails(StatusCode::kAborted, "out of turn"));
  EXPECT_THAT(Weights(), ElementsAre(0, 0, 0));
}

}  // namespace
}  // namespace oarlock
