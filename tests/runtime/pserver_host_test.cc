#include "runtime/pserver_host.h"

#include <numeric>

#include "data/features/keys.h"
#include "tests/pserver/load_task.h"

namespace oarlock {
namespace {

struct CountingListener final : AnswerListener {
  void OnAnswer() override { ++answers; }
  int answers = 0;
};

// Every step has the same keys, whose rows are so many bytes that one step congests a save.
class PserverHostTest : public testing::Test {
 protected:
  static constexpr int kWidth = 256;
  static constexpr size_t kKeys = 20'000;

  void Load(int trainers) {
    const pb::Task task = PserverLoadTask(
        Cat("model {type: 'fm' embedding_dim: ", kWidth - 1,
            "} optimizer {sparse {type: 'adagrad' lr: 0.1 initial_accumulator: 1}}"),
        trainers);
    host_.WithPserver([&](Pserver& pserver) { Must(pserver.Load(task)); });
    std::iota(keys_.begin(), keys_.end(), 0);
  }

  CallEnvelope CallOf(int64_t round) {
    StepCall call{.round = round, .rows = 1, .pulls = round > 0};
    StepCall::Table& table = call.tables.emplace_back(
        StepCall::Table{.width = kWidth, .keys = keys_, .features = features_});
    if (round > 0) table.weights = weights_;
    if (round > 1) {
      table.gradients = gradients_;
      call.pushed_step = round - 2;
    }
    return {.call = call};
  }

  Status Serve(CallEnvelope call, const StillWanted& wanted = OkStatus) {
    Status outcome;
    ServeOnThisThread(host_, call, wanted, [&](const Status& status) { outcome = status; });
    return outcome;
  }

  LocalStorage storage_;
  ThreadPool pool_{1};
  PserverHost host_{&storage_, &pool_};
  std::vector<uint64_t> keys_ = std::vector<uint64_t>(kKeys);
  std::vector<uint32_t> features_ = std::vector<uint32_t>(kKeys, FeatureId("a"));
  std::vector<float> weights_ = std::vector<float>(kKeys * kWidth);
  std::vector<float> gradients_ = std::vector<float>(kKeys * kWidth, 1);
};

TEST_F(PserverHostTest, ASlowSaveHoldsCallsBackButNoThread) {
  Load(/*trainers=*/1);
  for (const int round : {0, 1, 2}) Must(Serve(CallOf(round)));
  pb::SaveTask save;
  save.set_step(1);
  StatusOr<Pserver::Cut> cut;
  host_.WithPserver([&](Pserver& pserver) { cut = pserver.BeginCut(save); });
  Must(Serve(CallOf(3)));

  // This call is withdrawn, so the same round may come again.
  EXPECT_THAT(Serve(CallOf(4), [] { return absl::AbortedError("void"); }),
              Fails(StatusCode::kAborted, "void"));
  CallEnvelope held = CallOf(4);
  CountingListener listener;
  host_.Begin(held, &listener);
  host_.WithPserver([](const Pserver& pserver) { EXPECT_TRUE(pserver.IsCongested()); });
  EXPECT_EQ(listener.answers, 0);
  host_.WithPserver([&](Pserver& pserver) { pserver.EndCut(Must(cut)); });
  EXPECT_EQ(listener.answers, 1);
  EXPECT_EQ(held.result, OkStatus());
  host_.End(held);
}

TEST_F(PserverHostTest, ALoadRefusesACallThatWaitsForAnotherTrainer) {
  Load(/*trainers=*/2);
  CallEnvelope call = CallOf(0);
  CountingListener listener;
  host_.Begin(call, &listener);
  EXPECT_EQ(listener.answers, 0);
  Load(/*trainers=*/2);
  EXPECT_EQ(listener.answers, 1);
  EXPECT_THAT(call.result.value_or(OkStatus()),
              Fails(StatusCode::kAborted, "members have changed"));
  host_.End(call);
}

}  // namespace
}  // namespace oarlock
