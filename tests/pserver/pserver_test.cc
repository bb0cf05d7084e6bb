#include "pserver/pserver.h"

#include <deque>

#include "kernels/registry.h"
#include "models/zoo.h"
#include "table/tablet_map.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

// One weight a row, starting at 0, under SGD with a rate of 1. Two trainers push one row each.
class PserverTest : public testing::Test {
 protected:
  struct Sent {
    std::vector<uint64_t> keys;
    std::vector<uint32_t> features;
    std::vector<float> values;
    std::vector<uint8_t> has_rows;
    CallEnvelope call;

    bool waits() const { return !call.result.has_value(); }
    Status status() const { return call.result.value_or(absl::UnknownError("it still waits")); }
  };

  void SetUp() override { Load(1); }

  void Load(int64_t view) {
    pb::Task task;
    task.mutable_term()->set_view(view_ = view);
    pb::LoadTask& load = *task.mutable_load();
    load.set_trainers(2);
    load.add_pservers();
    *load.mutable_tablets() = DealTablets(1);
    load.set_checkpoint_dir(dir_.path());
    pb::Job& job = *load.mutable_manifest()->mutable_job();
    job.mutable_data()->add_sparse()->set_name("id");
    job.mutable_model()->set_type("lr");
    job.mutable_model()->set_init_stddev(0);
    job.mutable_optimizer()->mutable_sparse()->set_type("sgd");
    job.mutable_optimizer()->mutable_sparse()->set_lr(1);
    *load.mutable_manifest()->mutable_model() = Must(BuildModel(BuiltinOps(), job));
    Must(pserver_.Load(task));
  }

  Sent& Arrays(const std::vector<uint64_t>& keys, const std::vector<float>& values) {
    return sent_.emplace_back(Sent{keys, std::vector<uint32_t>(keys.size()), values,
                                   std::vector<uint8_t>(keys.size(), 7)});
  }
  Sent& Send(Sent& sent, int sender, const auto& call) {
    sent.call = {{0, view_}, sender, call};
    pserver_.Submit(&sent.call);
    return sent;
  }
  // Sender 0 has keys 1 and 2, and sender 1 has keys 2 and 3.
  Sent& Pull(int64_t step, int sender) {
    Sent& sent = Arrays({sender + 1U, sender + 2U}, {7, 7});
    return Send(sent, sender,
                PullCall{.step = step, .tables = {{1, sent.keys, sent.features, sent.values}}});
  }
  Sent& Push(int64_t step, int sender, float gradient = 2, size_t keys = 2) {
    Sent& sent = Arrays({}, std::vector(keys, gradient));
    return Send(sent, sender, PushCall{.step = step, .rows = 1, .tables = {{1, sent.values}}});
  }
  Sent& Lookup(const std::vector<uint64_t>& keys) {
    Sent& sent = Arrays(keys, std::vector<float>(keys.size(), 7));
    return Send(sent, 0, LookupCall{.tables = {{1, sent.keys, sent.values, sent.has_rows}}});
  }
  std::vector<uint8_t> Probe(const std::vector<uint64_t>& keys) {
    Sent& sent = Arrays(keys, {});
    return Send(sent, 0, ProbeCall{.tables = {{sent.keys, sent.has_rows}}}).has_rows;
  }
  std::vector<float> Weights() { return Lookup({1, 2, 3}).values; }

  void OpenStep(int64_t step) {
    Pull(step, 0);
    Must(Pull(step, 1).status());
  }

  TempDir dir_;
  LocalStorage storage_;
  ThreadPool pool_{1};
  Pserver pserver_{&storage_, &pool_};
  std::deque<Sent> sent_;
  int64_t view_ = 0;
};

TEST_F(PserverTest, NothingChangesUntilEveryTrainerHasAskedForTheNextStep) {
  OpenStep(0);
  const Sent& first_push = Push(0, 1);
  EXPECT_TRUE(first_push.waits());
  Must(Push(0, 0).status());
  Must(first_push.status());
  const Sent& first_pull = Pull(1, 0);
  EXPECT_TRUE(first_pull.waits());
  EXPECT_THAT(Weights(), ElementsAre(0, 0, 0));
  EXPECT_EQ(pserver_.Report().table_rows(), 0);
  EXPECT_THAT(Pull(1, 1).values, ElementsAre(-2, -1));
  EXPECT_THAT(first_pull.values, ElementsAre(-1, -2));
  EXPECT_EQ(pserver_.Report().table_rows(), 3);
}

TEST_F(PserverTest, LookupsAndProbesTellWhichKeysHaveRowsInTheMiddleOfAStep) {
  OpenStep(0);
  Push(0, 0);
  Must(Push(0, 1).status());
  EXPECT_THAT(Probe({1, 9, 3}), ElementsAre(0, 0, 0));
  OpenStep(1);
  EXPECT_THAT(Probe({1, 9, 3}), ElementsAre(1, 0, 1));
  const Sent& lookup = Lookup({9, 2});
  EXPECT_THAT(lookup.has_rows, ElementsAre(0, 1));
  EXPECT_THAT(lookup.values, ElementsAre(0, -2));
}

TEST_F(PserverTest, ARepeatAtAnyTimeChangesNothing) {
  const Sent& repeated_pull = Pull(0, 0);
  OpenStep(0);
  EXPECT_THAT(repeated_pull.values, ElementsAre(0, 0));
  Push(0, 0);
  EXPECT_TRUE(Push(0, 0).waits());
  Must(Pull(0, 0).status());
  Must(Push(0, 1).status());
  Must(Push(0, 1).status());
  OpenStep(1);
  Must(Push(0, 0).status());
  EXPECT_FALSE(Pull(0, 0).status().ok());
  EXPECT_THAT(Weights(), ElementsAre(-1, -2, -1));
  EXPECT_TRUE(std::ranges::none_of(sent_, &Sent::waits));
}

TEST_F(PserverTest, AStepThatOneTrainerLeftCannotCommit) {
  OpenStep(0);
  pserver_.Withdraw(&Push(0, 0).call);
  const Sent& survivor = Push(0, 1);
  EXPECT_THAT(Pull(1, 1).status(), Fails(StatusCode::kAborted, "out of turn"));
  pb::SaveTask save;
  save.set_step(1);
  EXPECT_FALSE(pserver_.BeginCut(save).ok());
  EXPECT_THAT(Weights(), ElementsAre(0, 0, 0));
  Load(2);
  EXPECT_THAT(survivor.status(), Fails(StatusCode::kAborted, "members have changed"));
}

TEST_F(PserverTest, StaleAndMalformedCallsAreRefused) {
  OpenStep(0);
  EXPECT_THAT(Push(0, 2).status(), IsMistake("no trainer 2"));
  EXPECT_THAT(Push(0, 0, 1, /*keys=*/1).status(), IsMistake("does not fit the pull"));
  EXPECT_THAT(Send(Arrays({}, {}), 0, ProbeCall()).status(), IsMistake("not the model's"));
  Sent& dense = Arrays({}, {1});
  EXPECT_THAT(Send(dense, 0, PushCall{.tables = {{1}}, .dense_gradients = dense.values}).status(),
              IsMistake("dense parameters are not this pserver's"));
  view_ = 0;
  EXPECT_THAT(Push(0, 0).status(), Fails(StatusCode::kAborted, "not this pserver's"));
}

TEST_F(PserverTest, ASumThatOverflowsVetoesTheStep) {
  OpenStep(0);
  const Sent& first = Push(0, 0, 3e38F);
  EXPECT_THAT(Push(0, 1, 3e38F).status(), Fails(StatusCode::kOutOfRange, "not finite"));
  EXPECT_FALSE(first.status().ok());
  EXPECT_THAT(Pull(1, 0).status(), Fails(StatusCode::kAborted, "out of turn"));
}

}  // namespace
}  // namespace oarlock
