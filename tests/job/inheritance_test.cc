// What an omitted key means when a job goes on from a stored one.
#include "checkpoint/store.h"
#include "job/job_file.h"
#include "settings/resume.h"
#include "settings/text.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

constexpr const char* kTuned = R"(
  data:
    train: a.csv
    label: y
    weight: w
    shard_rows: 64
    dense: [{name: n, transform: standardize, mean: 1, stddev: 2}]
    sparse: [{name: p, split: "|", max_length: 3, keep: first, pooling: max, dim: 2},
             {name: q, optimizer: {type: adam, lr: 0.3}}]
  model: {type: dlrm, embedding_dim: 4, hidden: [5], bottom: [], dropout: 0.25}
  optimizer: {dense: {type: sgd, lr: 0.5, clip_norm: 2}, sparse: {lr: 0.7}}
  train: {seed: 9, batch_size: 50, epochs: 3, max_steps: 8, log_steps: 4}
  schedule: {decay: cosine}
  tables: {precision: fp16, memory: 1GB}
  checkpoint: {keep: 9}
)";
constexpr const char* kBare = "data: {train: a.csv, label: y, dense: [n], sparse: [p, q]}";

class InheritanceTest : public testing::Test {
 protected:
  void SetUp() override {
    dir_.Write("a.csv", "y,w,n,p,q\n");
    stored_ = Must(Load(kTuned, {}, nullptr));
  }

  StatusOr<pb::Job> Load(const std::string& text, const std::vector<std::string>& overrides,
                         const pb::Job* saved) {
    return LoadJobFile(storage_, dir_.Write("job.yaml", text), overrides, {.saved = saved});
  }

  pb::Job WarmStart(std::vector<std::string> overrides) {
    pb::Manifest parent;
    *parent.mutable_job() = stored_;
    CheckpointStore store(&storage_, dir_.path() + "/parent/checkpoints");
    Must(store.Claim());
    Must(store.Commit(parent, 1));
    overrides.push_back("train.init_from=parent");
    const pb::Job job = Must(Load(kBare, overrides, nullptr));
    // A restarted master loads the recorded job again.
    EXPECT_EQ(ToYaml(Must(Load(ToYaml(job), {}, nullptr))), ToYaml(job));
    return job;
  }

  TempDir dir_;
  LocalStorage storage_;
  pb::Job stored_;
};

TEST_F(InheritanceTest, AResumeTakesEveryFixedKeyAndTheRates) {
  for (const char* text : {kBare, "data: {train: a.csv}"}) {
    const pb::Job job = Must(Load(text, {}, &stored_));
    Must(CheckSameJob(stored_, job));
    EXPECT_FLOAT_EQ(job.optimizer().dense().lr(), 0.5);
    EXPECT_FLOAT_EQ(job.optimizer().sparse().lr(), 0.7);
    EXPECT_FLOAT_EQ(job.data().sparse(1).optimizer().lr(), 0.3);
    EXPECT_EQ(job.train().epochs(), 3);
  }
}

TEST_F(InheritanceTest, AResumeTakesTheDefaultsOfOtherKeys) {
  const pb::Job job = Must(Load(kBare, {"train.batch_size=50"}, &stored_));
  EXPECT_FALSE(job.train().has_max_steps() || job.tables().has_memory());
  EXPECT_EQ(job.train().epochs(), 1);
  EXPECT_EQ(job.train().log_steps(), 10);
  EXPECT_EQ(job.checkpoint().keep(), 3);
}

TEST_F(InheritanceTest, AGivenKeyIsNeverReplaced) {
  for (const auto& [setting, difference] :
       {std::pair{"train.seed=1", "train.seed was 9 and is 1"},
        {"model.hidden=[]", "model.hidden was [5] and is []"},
        {"model.hidden=null", "model.hidden was [5] and is [64, 32]"},
        {"train=null", "train.seed was 9 and is 1"},
        {"data.dense=null", "data.dense was [n] and is []"},
        {"model.dropout=0", "model.dropout was 0.25 and is 0"},
        {"data.weight=''", R"(data.weight was "w" and is null)"},
        {"data.weight=null", R"(data.weight was "w" and is null)"},
        {"data.sparse=[{name: p, dim: null}, q]", "'p': dim was 2 and is null"},
        {"data.dense=[]", "data.dense was [n] and is []"},
        {"optimizer.dense.type=adam", R"(optimizer.dense.type was "sgd" and is "adam")"}}) {
    EXPECT_THAT(CheckSameJob(stored_, Must(Load(kBare, {setting}, &stored_))),
                IsMistake(difference));
  }
}

TEST_F(InheritanceTest, AValueThatTurnsAKeyOffIsNoOmission) {
  const std::string features = "data.sparse=[p, {name: q, share: p}, {name: r, column: n}]";
  stored_ = Must(
      Load(kBare, {"data.negative_rate=0.5", "data.eval_fraction=0.1", "data.group=p", features},
           nullptr));
  for (const auto& [setting, difference] :
       {std::pair{"data.negative_rate=1", "negative_rate was 0.5"},
        {"data.eval_fraction=0", "eval_fraction was 0.1"},
        {"data.group=''", "group was"},
        {"data.sparse=[p, {name: q, share: ''}, r]", "share was"},
        {"data.sparse=[p, q, {name: r, column: r}]", "column was"}}) {
    EXPECT_THAT(CheckSameJob(stored_, Must(Load(kBare, {features, setting}, &stored_))),
                IsMistake(difference));
  }
}

TEST_F(InheritanceTest, ANullConcernsOnlyItsOwnKey) {
  for (const char* setting : {"data.sparse=[p, {name: q, dim: null, pooling: null}]",
                              "data.dense=[{name: n, mean: null}]"}) {
    EXPECT_EQ(Must(Load(kBare, {"data.sparse=null", "data.sparse=[p, q]", setting}, &stored_))
                  .data()
                  .DebugString(),
              stored_.data().DebugString());
  }
}

TEST_F(InheritanceTest, AJobFileWithANullResumesAsItIs) {
  const std::string features = "data.sparse=[{name: p, buckets: 4, weighted: null}]";
  stored_ = Must(Load(kBare, {features}, nullptr));
  stored_.mutable_data()->mutable_sparse(0)->add_boundaries(15);
  Must(CheckSameJob(stored_, Must(Load(kBare, {features}, &stored_))));
}

TEST_F(InheritanceTest, AChildTakesNoSettingFromAnOptimizerOfAnotherType) {
  const pb::Job job =
      WarmStart({"data.sparse=[{name: q, optimizer: {lr: 0.1}}]", "optimizer.dense.type=null"});
  EXPECT_FALSE(job.data().sparse(0).optimizer().has_beta1());
  EXPECT_FLOAT_EQ(job.optimizer().dense().lr(), 0.001);
}

TEST_F(InheritanceTest, AConflictWithAnInheritedKeySaysWhereItCameFrom) {
  stored_ = Must(Load(kBare, {"train.exact=true"}, nullptr));
  EXPECT_THAT(Load(kBare, {"tables.wire=bf16"}, &stored_), IsMistake("takes train.exact from"));
}

TEST_F(InheritanceTest, NullAsksForTheDefault) {
  EXPECT_EQ(WarmStart({"train.batch_size=null", "train.epochs=2"}).train().batch_size(), 1024);
  const pb::Job resumed = Must(Load(kBare, {"optimizer.sparse.lr=null"}, &stored_));
  EXPECT_FLOAT_EQ(resumed.optimizer().sparse().lr(), 0.05);
  EXPECT_EQ(WarmStart({"model=null"}).model().type(), "deepfm");
}

TEST_F(InheritanceTest, AChildThatAsksToChooseItsLengthStillDoesOnceItIsRecorded) {
  const pb::Job job = WarmStart({"train.batch_size=null"});
  EXPECT_FALSE(job.train().has_batch_size() || job.train().has_epochs());
}

// WarmStart checks that the recorded job loads again to the same values.
TEST_F(InheritanceTest, NoNullIsLostInTheRecordOfAChild) {
  int tried = 0;
  Must(VisitKeys(stored_, [&](Section&, const KeyField& key, const std::string& name) {
    if (!Declared(key).inherited()) return OkStatus();
    SCOPED_TRACE(name);
    ++tried;
    if (name.starts_with("data.dense")) {
      WarmStart({Cat("data.dense=[{name: n, ", key.name(), ": null}]")});
    } else if (name.starts_with("data.sparse")) {
      const bool is_optimizers = key.containing_type() == pb::OptimizerConfig::descriptor();
      WarmStart({is_optimizers ? Cat("data.sparse=[{name: q, optimizer: {", key.name(), ": null}}]")
                               : Cat("data.sparse=[{name: p, split: '|', max_length: 2, ",
                                     key.name(), ": null}]")});
    } else {
      WarmStart({name + "=null"});
    }
    return OkStatus();
  }));
  EXPECT_GT(tried, 50);
}

TEST_F(InheritanceTest, ARangeInTheNameOfTheJobsFolderStaysANameOnceItIsRecorded) {
  for (const char* name : {"r{1..2}/d1/a.csv", "r{1..2}/d2/a.csv", "r1/d1/a.csv", "r2/d1/a.csv"})
    dir_.Write(name, "y,n,p,q\n");
  const std::string path = dir_.Write("r{1..2}/job.yaml", kBare);
  const pb::Job job = Must(LoadJobFile(storage_, path, {"data.train=d{1..2}/*.csv"}, {}));
  EXPECT_THAT(job.data().train(),
              ElementsAre(dir_.path() + "/r{1..2}/d1/*.csv", dir_.path() + "/r{1..2}/d2/*.csv"));
  EXPECT_EQ(ToYaml(Must(Load(ToYaml(job), {}, nullptr))), ToYaml(job));
}

TEST_F(InheritanceTest, AWarmStartTakesTheModelAndItsOptimizers) {
  const pb::Job job = WarmStart({});
  EXPECT_EQ(job.model().DebugString(), stored_.model().DebugString());
  EXPECT_EQ(job.optimizer().DebugString(), stored_.optimizer().DebugString());
  EXPECT_EQ(job.train().seed(), 9);
  EXPECT_EQ(job.train().batch_size(), 50);
  EXPECT_EQ(job.tables().precision(), pb::ROW_PRECISION_FP16);
  EXPECT_EQ(job.data().dense(0).transform(), pb::TRANSFORM_STANDARDIZE);
}

TEST_F(InheritanceTest, AWarmStartTakesNothingThatDescribesTheParentsFilesOrCourse) {
  const pb::Job job = WarmStart({});
  EXPECT_FALSE(job.data().has_weight() || job.train().has_max_steps());
  EXPECT_EQ(job.schedule().decay(), pb::DECAY_NONE);
  EXPECT_EQ(job.data().sparse(0).split(), "");
}

TEST_F(InheritanceTest, AnotherTypeStartsFromItsOwnDefaults) {
  const pb::Job job = WarmStart({"model.type=mmoe", "optimizer.dense.type=adam"});
  EXPECT_THAT(job.model().towers(), ElementsAre(16));
  EXPECT_THAT(job.model().hidden(), ElementsAre(5));
  EXPECT_FLOAT_EQ(job.optimizer().dense().lr(), 0.001);
  EXPECT_FALSE(WarmStart({"model.type=lr"}).model().has_dropout());
  EXPECT_FALSE(WarmStart({"model.program=own"}).model().has_type());
}

}  // namespace
}  // namespace oarlock
