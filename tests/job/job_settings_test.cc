// Each bad setting is refused before a job starts, by a message that names it.
#include "kernels/registry.h"
#include "preflight/preflight.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ContainsRegex;

struct Case {
  std::vector<std::string> settings;  // As --set takes them.
  std::vector<std::string> patterns;  // The message holds each, in any order.
};

class JobSettingsTest : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"train.csv", "test.csv", "logs/2026-02-01/rows.csv"}) {
      dir_.Write(name,
                 "clicked,bought,importance,price,user,item,tags,country\n"
                 "1,0,1.5,2.5,7,i1,a|b,de\n"
                 "0,1,0.5,1.5,8,i2,c,fr\n");
    }
  }

  Status Check(const std::string& job, const std::vector<std::string>& settings) {
    const JobRequest request{dir_.Write("job.yaml", job), settings, out()};
    return Preflight(request, ops_, storage_).status();
  }

  void ExpectRefused(const std::string& job, const std::vector<Case>& cases) {
    Must(Check(job, {}));
    for (const auto& [settings, patterns] : cases) {
      SCOPED_TRACE(testing::PrintToString(settings));
      const Status status = Check(job, settings);
      EXPECT_EQ(ExitStatus(status), 2) << status;
      for (const std::string& pattern : patterns)
        EXPECT_THAT(Message(status), ContainsRegex(pattern));
      EXPECT_FALSE(std::filesystem::exists(out()));
    }
  }

  std::string out() const { return dir_.path() + "/out"; }

  TempDir dir_;
  LocalStorage storage_;
  OpRegistry ops_ = BuiltinOps();
};

constexpr const char* kJob = R"(
  data: {train: train.csv, eval: test.csv, label: clicked, dense: [price], sparse: [user, item]}
  model: {embedding_dim: 4, hidden: [8]}
  train: {epochs: 1, batch_size: 100}
)";
constexpr const char* kJobWithoutEvaluation = R"(
  data: {train: train.csv, label: clicked, dense: [price], sparse: [item]}
)";

TEST_F(JobSettingsTest, DenseFeatures) {
  const auto price = [](const char* keys) { return Cat("data.dense=[{name: price, ", keys, "}]"); };
  ExpectRefused(kJob,
                {{{price("transform: standardise")}, {"price.*standardize"}},
                 {{price("transfrom: none")}, {"transfrom.*transform"}},
                 {{price("mean: 1, stddev: 1")}, {"price.*standardize"}},
                 {{price("transform: standardize, mean: 1")}, {"price.*stddev"}},
                 {{price("transform: standardize, mean: 1, stddev: 0")}, {"price.*stddev"}},
                 {{price("transform: standardize, size: 2, mean: 1, stddev: 1")}, {"price.*mean"}},
                 {{price("transform: none, buckets: 4")}, {"price.*bucketize"}},
                 {{price("transform: bucketize, buckets: 1")}, {"price.*buckets"}},
                 {{price("transform: bucketize, boundaries: [2, 1]")}, {"price.*boundaries"}},
                 {{price("transform: bucketize, size: 2")}, {"price.*size"}},
                 {{price("size: 0")}, {"price.*size"}},
                 {{price("column: prize")}, {"prize.*nearest is 'price'"}},
                 {{price("column: clicked")}, {"label"}}});
}

TEST_F(JobSettingsTest, SparseFeatures) {
  const auto tags = [](const char* keys, const char* other = "user") {
    return Cat("data.sparse=[{name: tags, ", keys, "}, ", other, "]");
  };
  ExpectRefused(kJob, {{{tags("split: '|', max_length: 0")}, {"tags.*max_length"}},
                       {{tags("split: '|', max_length: 2, keep: middle")}, {"tags.*keep"}},
                       {{tags("pooling: median")}, {"tags.*pooling"}},
                       {{tags("split: '|', interact: true, pooling: max")}, {"tags.*interact"}},
                       {{tags("dim: 0")}, {"tags.*dim"}},
                       {{tags("optimizer: {type: adamw}")}, {"tags.*adamw"}},
                       {{tags("share: itme", "item")}, {"tags.*itme"}},
                       {{tags("share: item, raw: true", "item")}, {"tags.*raw"}},
                       {{tags("share: item", "{name: item, share: tags}")}, {"share"}},
                       {{tags("share: item, dim: 3", "item")}, {"tags.*dim"}},
                       {{tags("cross: [item]")}, {"tags.*cross"}},
                       {{tags("cross: [item, tags]")}, {"tags.*cross"}},
                       {{tags("cross: [item, contry]")}, {"contry.*nearest is 'country'"}},
                       {{"data.sparse=[tags, {cross: [item, clicked]}]"}, {"label"}}});
}

TEST_F(JobSettingsTest, LabelsWeightsAndSampling) {
  ExpectRefused(kJobWithoutEvaluation,
                {{{"data.label=[clicked, Clicked]"}, {"clicked.*twice"}},
                 {{"data.label=[clicked, item]"}, {"label"}},
                 {{"data.weight=importanse"}, {"importanse.*nearest is 'importance'"}},
                 {{"data.eval_fraction=1"}, {"data.eval_fraction"}},
                 {{"data.eval_fraction=0.1", "data.eval=[train.csv]"}, {"data.eval_fraction"}},
                 {{"data.negative_rate=0"}, {"data.negative_rate"}},
                 {{"data.negative_rate=1.5"}, {"data.negative_rate"}}});
}

TEST_F(JobSettingsTest, ObjectivesAndGroups) {
  ExpectRefused(kJob, {{{"data.group=usr"}, {"usr", "user"}},
                       {{"data.objective=poisson"}, {"data.objective", "regression"}},
                       {{"data.objective=[binary, regression]"}, {"data.objective", "label"}}});
}

TEST_F(JobSettingsTest, Evaluations) {
  ExpectRefused(
      kJob, {{{"evaluation={every_steps: 5, every_epochs: 1}"}, {"every_steps", "every_epochs"}},
             {{"evaluation.every_steps=-5"}, {"evaluation.every_steps"}},
             {{"evaluation.patience=-1"}, {"evaluation.patience"}},
             {{"evaluation.min_delta=-1"}, {"evaluation.min_delta"}},
             {{"evaluation.metric=accuracy"}, {"evaluation.metric", "logloss"}},
             {{"evaluation.metric=group_auc"}, {"group_auc", "data.group"}},
             {{"evaluation.metric=auc", "data.objective=regression"}, {"auc", "regression"}},
             {{"evaluation.patience=2", "data.eval=null"}, {"evaluation", "data.eval"}}});
}

TEST_F(JobSettingsTest, Regularizers) {
  ExpectRefused(kJob,
                {{{"optimizer.dense.decay=0.1"}, {"optimizer.dense", "decay"}},
                 {{"optimizer.sparse.decay=1"}, {"optimizer.sparse", "decay"}},
                 {{"optimizer.sparse.decay=-0.1"}, {"optimizer.sparse", "decay"}},
                 {{"optimizer.dense.clip_norm=-1"}, {"optimizer.dense", "clip_norm"}},
                 {{"optimizer.sparse.weight_decay=-1"}, {"optimizer.sparse", "weight_decay"}},
                 {{"optimizer.dense.l2=-1"}, {"optimizer.dense", "l2"}},
                 {{"optimizer.sparse={type: ftrl, decay: 0.1}"}, {"ftrl", "decay"}},
                 {{"optimizer.sparse={type: ftrl, weight_decay: 0.1}"}, {"ftrl", "weight_decay"}},
                 {{"model.dropout=1"}, {"model.dropout"}}});
}

TEST_F(JobSettingsTest, Schedules) {
  ExpectRefused(
      kJob,
      {{{"schedule.warmup_steps=-1"}, {"schedule.warmup_steps"}},
       {{"schedule.decay=cosin"}, {"schedule.decay", "cosine"}},
       {{"schedule.decay=linear", "schedule.final_factor=-1"}, {"schedule.final_factor"}},
       {{"schedule.decay=exponential", "schedule.final_factor=0"}, {"schedule.final_factor"}},
       {{"schedule={decay: linear, warmup_steps: 9, decay_steps: 5}"}, {"decay_steps", "warm-up"}},
       {{"schedule.final_factor=0.5"}, {"schedule.final_factor", "decay"}},
       {{"schedule.plateau_factor=1.5"}, {"schedule.plateau_factor"}},
       {{"schedule.plateau_patience=2"}, {"schedule.plateau_patience", "plateau_factor"}},
       {{"schedule.warmup=5"}, {"schedule.warmup_steps"}},
       {{"schedule.plateau_factor=0.5", "data.eval=null"}, {"plateau_factor", "data.eval"}}});
}

TEST_F(JobSettingsTest, Tables) {
  ExpectRefused(kJob, {{{"tables={memory: lots}"}, {"a size such as"}},
                       {{"tables={memory: 8 gigs}"}, {"a size such as"}},
                       {{"tables={memory: -1GB}"}, {"a size such as"}},
                       {{"tables={memory: '1,5GB'}"}, {"a size such as"}},
                       {{"tables={memory: 8}"}, {"needs at least 163,840"}},
                       {{"tables={when_full: evict}"}, {"needs tables.memory"}},
                       {{"tables={memory: 1GB, when_full: drop}"}, {"stop or evict"}},
                       {{"tables={precision: int8}"}, {"fp32, fp16 or bf16"}},
                       {{"tables={wire: fp16}"}, {"fp32 or bf16"}},
                       {{"tables={admit_after: 0}"}, {"from 1 to"}},
                       {{"tables={max_idle_steps: -3}"}, {"from 1 to"}},
                       {{"tables={admit_after: 2, track_use: false}"}, {"track_use is false"}},
                       {{"tables.wire=bf16", "train.exact=true"}, {"tables.wire"}}});
}

TEST_F(JobSettingsTest, Partitions) {
  ExpectRefused(
      "data: {train: logs/2026-02-01, order: by_partition, label: clicked, sparse: [item]}",
      {{{"data.order=time"}, {"shuffled or by_partition"}},
       {{"data.order=shuffled", "data.survey_rows=5"},
        {"data.survey_rows needs data.order: by_partition"}},
       {{"data.train=logs/{2026-02-02..2026-02-01}"}, {"ends before it begins"}},
       {{"data.train=logs/{2026-02-01..2026-02-30}"}, {"2026-02-30 is no day"}},
       {{"data.train=logs/{2026-02-01..3}"}, {"days or hours written alike"}},
       {{"data.train=logs/{0..999}/{0..999}"}, {"more than 100,000"}},
       {{"data.exclude=logs/2025-01-01"}, {"is no part of data.train"}},
       {{"data.exclude=logs"}, {"leaves nothing"}},
       {{"schedule.decay=cosine"}, {"needs schedule.decay_steps"}}});
}

}  // namespace
}  // namespace oarlock
