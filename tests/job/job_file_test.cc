#include "job/job_file.h"

#include "settings/text.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

class JobFileTest : public testing::Test {
 protected:
  void SetUp() override { dir_.Write("a.csv", "y,p,q\n"); }

  StatusOr<pb::Job> Load(const std::string& more, const std::vector<std::string>& overrides = {}) {
    return LoadText("data: {train: a.csv, label: Y, sparse: [Q, {name: p, split: '|'}]}\n" + more,
                    overrides);
  }
  StatusOr<pb::Job> LoadText(const std::string& text,
                             const std::vector<std::string>& overrides = {}) {
    return LoadJobFile(storage_, dir_.Write("job.yaml", text), overrides);
  }

  TempDir dir_;
  LocalStorage storage_;
};

TEST_F(JobFileTest, IsPutInOneFormWithEveryDefault) {
  const pb::Job job = Must(Load(""));
  EXPECT_EQ(job.data().train(0), std::filesystem::canonical(dir_.path()) / "a.csv");
  EXPECT_EQ(job.data().sparse(0).ShortDebugString(),
            R"(name: "p" split: "|" raw: false weighted: false interact: false )"
            "keep_ids: false pooling: POOLING_MEAN");
  EXPECT_EQ(job.data().sparse(1).name(), "q");
  EXPECT_TRUE(job.train().has_lanes() && job.optimizer().dense().has_beta2() &&
              job.checkpoint().has_every_seconds());
}

TEST_F(JobFileTest, TheRecordedJobReadsBackTheSame) {
  const pb::Job job =
      Must(Load("model: {hidden: []}\ntrain: {seed: 18446744073709551615, max_steps: 1e6}\n",
                {"data.positive=['null', 'a: \"b\" #c']", "data.delimiter=tab",
                 "data.eval=caf\xE9\\.csv", "optimizer.dense.lr=0.1234567"}));
  EXPECT_EQ(job.model().hidden_size(), 0);
  EXPECT_EQ(Must(LoadText(ToYaml(job))).DebugString(), job.DebugString());
}

TEST_F(JobFileTest, SoDoesOneWithTheSettingsOfTraining) {
  const pb::Job job = Must(Load(R"(
model: {type: mmoe, dropout: 0.1, input_dropout: 0.2, batch_norm: true, towers: []}
optimizer: {dense: {clip_norm: 3, weight_decay: 0.1}, sparse: {l2: 0.01, decay: 1e-4}}
schedule: {warmup_steps: 5, decay: exponential, plateau_factor: 0.5}
evaluation: {every_steps: 7, patience: 2, metric: group_auc}
)",
                                {"data.eval_fraction=0.1", "data.group=q"}));
  EXPECT_TRUE(job.evaluation().keep_best());
  EXPECT_EQ(Must(LoadText(ToYaml(job))).DebugString(), job.DebugString());
}

TEST_F(JobFileTest, WhatIsLeftOpenStaysOpenInTheRecordOfAJob) {
  for (const char* text :
       {"", "train: {epochs: 2}", "model: {type: lr}", "optimizer: {sparse: {type: adam}}",
        "optimizer: {sparse: {lr: 0.1}}", "optimizer: {dense: {type: adam, lr: 0.1}}"}) {
    const pb::Job job = Must(Load(text));
    EXPECT_EQ(ToYaml(Must(LoadText(ToYaml(job)))), ToYaml(job)) << text;
  }
}

TEST_F(JobFileTest, AnOverrideChangesOnlyItsKey) {
  const pb::Job job = Must(
      Load("train: {epochs: 2, seed: 5, max_steps: 9}\nmodel: {hidden: [1, 2]}\n",
           {"train.epochs=3", "model.hidden=[7]", "train.max_steps=null", "data.delimiter=|"}));
  EXPECT_EQ(job.train().epochs(), 3);
  EXPECT_EQ(job.train().seed(), 5);
  EXPECT_FALSE(job.train().has_max_steps());
  EXPECT_THAT(job.model().hidden(), testing::ElementsAre(7));
  EXPECT_EQ(job.data().delimiter(), "|");
  EXPECT_EQ(
      Must(Load("model: {hidden: [1]}", {"model=null", "train.epochs=1"})).model().hidden_size(),
      2);
}

TEST_F(JobFileTest, CriteoNeedsNothingButItsFiles) {
  dir_.Write("day.tsv", "1.0" + std::string(39, '\t') + "\n");
  const pb::DataConfig data = Must(LoadText(R"({"data": {"train": ["day.tsv"]}})")).data();
  EXPECT_EQ(Cat(data.format(), " ", data.dense_size(), " ", data.sparse_size()), "criteo 13 26");
}

TEST_F(JobFileTest, MistakesSayWhatAndWhere) {
  for (const auto& [more, message] : std::vector<std::pair<const char*, const char*>>{
           {"train: {epocs: 2}",
            "job.yaml:2: unknown key 'train.epocs'; the nearest is 'train.epochs'"},
           {"batch_size: 2", "the nearest is 'train.batch_size'"},
           {"train: {epochs: 1.5}", "train.epochs must be a whole number"},
           {"train: {epochs: 0}", "train.epochs must be from 1 to"},
           {"train: {epochs: 1, epochs: 2}", "given twice"},
           {"train: {epochs: [1]}", "must be a single value"},
           {"train: {shuffle: maybe}", "must be true or false"},
           {"train: {seed: -1}", "from 0"},
           {"train: {mode: fast}", "must be sync or async"},
           {"train: {mode: async, exact: true}", "train.exact needs"},
           {"train: {max_staleness: -1}", "train.max_staleness must be from 0"},
           {"train: {precision: fp16}", "must be fp32, tf32 or bf16"},
           {"train: {reset: [schedule]}", "train.reset needs train.init_from"},
           {"train: 3", "train must be a map"},
           {"train: {", "not valid YAML"},
           {"---\ntrain: {}", "more than one YAML document"},
           {"model: {init_stddev: nan}", "model.init_stddev must be from"},
           {"optimizer: {sparse: {lr: -1}}", "optimizer.sparse.lr must be 0 or more"},
       }) {
    EXPECT_THAT(Load(more), IsMistake(message));
  }
  EXPECT_THAT(Load("", {"train.sed=1"}), IsMistake("--set train.sed=1: unknown key"));
  EXPECT_THAT(Load("", {"train"}), IsMistake("KEY=VALUE"));
  EXPECT_THAT(Load("", {"data.sparse=[p, P]"}), IsMistake("lists 'p' twice"));
  EXPECT_THAT(Load("", {"data.dense=y"}), IsMistake("lists the label"));
  EXPECT_THAT(LoadText(""), IsMistake("data.train is required"));
}

}  // namespace
}  // namespace oarlock
