#include "master/verdicts.h"

#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class VerdictsTest : public testing::Test {
 protected:
  static constexpr int kEpochRows = 95;  // Ten steps.

  VerdictsTest() {
    job().mutable_train()->set_batch_size(10);
    evaluation().set_metric(pb::METRIC_AUC);
  }

  pb::Job& job() { return *manifest_.mutable_job(); }
  pb::EvaluationConfig& evaluation() { return *job().mutable_evaluation(); }
  const pb::Verdicts& verdicts() const { return manifest_.verdicts(); }
  void GoTo(int64_t step) { manifest_.mutable_progress()->set_step(step); }

  // Each evaluation falls one step after the last.
  void Evaluate(const std::vector<std::optional<double>>& figures, bool is_periodic = true) {
    for (const std::optional<double> figure : figures) {
      GoTo(manifest_.progress().step() + 1);
      pb::EvaluationResult result;
      pb::Figures& label = *result.add_labels();
      if (figure) label.set_auc(*figure);
      if (figure) label.set_logloss(*figure);
      Judge(manifest_, result, is_periodic, *manifest_.mutable_verdicts());
    }
  }

  pb::Manifest manifest_;
};

TEST_F(VerdictsTest, AnEvaluationFallsOnceAtTheEndOfEachPeriod) {
  EXPECT_EQ(NextEvaluation(manifest_, kEpochRows), INT64_MAX);
  evaluation().set_every_epochs(2);
  EXPECT_FALSE(IsEvaluationDue(manifest_, kEpochRows));
  GoTo(19);
  EXPECT_FALSE(IsEvaluationDue(manifest_, kEpochRows));
  EXPECT_EQ(NextEvaluation(manifest_, kEpochRows), 20);
  GoTo(20);
  EXPECT_TRUE(IsEvaluationDue(manifest_, kEpochRows));
  EXPECT_EQ(NextEvaluation(manifest_, kEpochRows), 40);
  manifest_.mutable_verdicts()->set_step(20);
  EXPECT_FALSE(IsEvaluationDue(manifest_, kEpochRows));
}

TEST_F(VerdictsTest, EpochsCountOnOverPartitionsOfOtherLengths) {
  evaluation().set_every_epochs(2);
  pb::DataPartition& second = *manifest_.add_data_partitions();
  second.set_first_step(37);
  second.set_first_epoch(1);
  GoTo(37);
  EXPECT_EQ(NextEvaluation(manifest_, kEpochRows), 47);
}

TEST_F(VerdictsTest, TheBestModelHasTheHighestAucOrTheLowestLoss) {
  evaluation().set_keep_best(true);
  Evaluate({0.6, 0.8, 0.5, 0.7});
  EXPECT_EQ(verdicts().best().progress().step(), 2);
  evaluation().set_metric(pb::METRIC_LOGLOSS);
  ForgetScores(*manifest_.mutable_verdicts());
  Evaluate({0.6, 0.8, 0.5, 0.7});
  EXPECT_EQ(verdicts().best().progress().step(), 7);
  EXPECT_EQ(verdicts().best().result().labels(0).logloss(), 0.5);
}

TEST_F(VerdictsTest, PatienceCountsGainsBelowTheLeastAsMissesAndPassesOverUndefinedFigures) {
  evaluation().set_patience(2);
  evaluation().set_min_delta(0.1);
  Evaluate({0.5, 0.4, 0.7, 0.75, std::nullopt});
  EXPECT_FALSE(HasStoppedEarly(job(), verdicts()));
  Evaluate({0.79});
  EXPECT_TRUE(HasStoppedEarly(job(), verdicts()));
  EXPECT_EQ(verdicts().best_score(), 0.7);
  EXPECT_FALSE(verdicts().has_best());
}

TEST_F(VerdictsTest, EachPlateauLowersTheRatesOnce) {
  job().mutable_schedule()->set_plateau_factor(0.5);
  job().mutable_schedule()->set_plateau_patience(2);
  Evaluate({0.7, 0.6});
  EXPECT_FALSE(verdicts().has_rate_factor());
  Evaluate({0.6, 0.6, 0.8, 0.6});
  EXPECT_EQ(verdicts().rate_factor(), 0.5);
  Evaluate({0.6});
  EXPECT_EQ(verdicts().rate_factor(), 0.25);
}

TEST_F(VerdictsTest, AnEvaluationThatOnlyEndsARunHasNoSayInTheNext) {
  evaluation().set_keep_best(true);
  Evaluate({0.7});
  const std::string before = verdicts().DebugString();
  Evaluate({0.9}, /*is_periodic=*/false);
  EXPECT_TRUE(verdicts().last_is_best());
  Evaluate({0.6}, /*is_periodic=*/false);
  EXPECT_EQ(verdicts().DebugString(), before);
}

TEST_F(VerdictsTest, TheBasisIsTheMetricAndTheRowsButNotTheirPath) {
  pb::DataFile& file = *manifest_.add_files();
  const uint64_t first = BasisOf(job(), manifest_.files());
  file.set_path("moved.csv");
  EXPECT_EQ(BasisOf(job(), manifest_.files()), first);
  file.set_fingerprint(1);
  const uint64_t second = BasisOf(job(), manifest_.files());
  EXPECT_NE(second, first);
  evaluation().set_metric(pb::METRIC_LOGLOSS);
  EXPECT_NE(BasisOf(job(), manifest_.files()), second);
}

TEST_F(VerdictsTest, SettingsBeyondTheLastStepAreNamed) {
  evaluation().set_every_steps(10);
  job().mutable_schedule()->set_warmup_steps(10);
  EXPECT_THAT(IdleSettings(manifest_, kEpochRows), testing::IsEmpty());
  EXPECT_THAT(IdleSettings(manifest_, kEpochRows - 10),
              ElementsAre(HasSubstr("only 9 steps, so it never ends schedule.warmup_steps"),
                          HasSubstr("evaluated only at its end")));
}

TEST_F(VerdictsTest, FtrlIgnoresOnlyAScheduleThatIsInUse) {
  job().mutable_optimizer()->mutable_sparse()->set_type("ftrl");
  job().mutable_schedule()->set_warmup_steps(0);
  job().mutable_schedule()->set_decay(pb::DECAY_NONE);
  EXPECT_THAT(IdleSettings(manifest_, kEpochRows), testing::IsEmpty());
  job().mutable_schedule()->set_warmup_steps(2);
  EXPECT_THAT(IdleSettings(manifest_, kEpochRows), ElementsAre(HasSubstr("ftrl keeps its rate")));
}

}  // namespace
}  // namespace oarlock
