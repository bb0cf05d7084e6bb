#include "master/partition_faults.h"

#include <random>

#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct Day {
  int64_t rows = 10'000;
  double rate = 0.1;
  double auc = 0.7;
  double missing = 0.2;
  double rmse = 1;
  uint64_t content = 0;  // 0 for rows of its own.
};

class PartitionFaultsTest : public testing::Test {
 protected:
  // Returns the faults of that day.
  std::vector<std::string> Add(const Day& day, std::string name = "") {
    if (name.empty()) name = Cat("day", ++days_);
    pb::DataPartition& partition = *manifest_.add_data_partitions();
    partition.set_name(name);
    partition.set_entry("/logs/" + name);
    partition.set_rows(day.rows);
    partition.set_fingerprint(day.content != 0 ? day.content : ++contents_);
    pb::TrainedFile& file = *partition.add_files();
    file.set_rows(day.rows);
    file.set_fingerprint(partition.fingerprint());
    pb::Survey& survey = *partition.mutable_survey();
    const auto part = [&](double share) {
      return std::round(share * static_cast<double>(day.rows));
    };
    survey.set_rows(day.rows);
    survey.add_label_sums(part(day.rate));
    pb::Figures& figures = *survey.add_figures();
    figures.set_rmse(day.rmse);
    if (day.rate > 0 && day.rate < 1) figures.set_auc(day.auc);
    survey.add_features()->set_name("user");
    survey.mutable_features(0)->set_missing_rows(static_cast<int64_t>(part(day.missing)));
    return PartitionFaults(manifest_);
  }

  std::vector<std::string> After(const Day& usual, const Day& day) {
    manifest_.clear_data_partitions();
    for (int i = 0; i < 3; ++i) Add(usual);
    return Add(day);
  }

  pb::Manifest manifest_;
  int days_ = 0;
  uint64_t contents_ = 1000;
};

TEST_F(PartitionFaultsTest, NamesWhatIsFarOff) {
  for (const auto& [day, told] : std::vector<std::pair<Day, std::string>>{
           {{.rows = 0}, "no rows"},
           {{.rate = 0}, "every label is 0"},
           {{.rate = 1}, "every label is 1"},
           {{.rate = 0.9}, "the label rate is 90%, and was 10%"},
           {{.rate = 0.01}, "the label rate is 1%"},
           {{.auc = 0.3}, "as if its labels were flipped"},
           {{.missing = 1}, "'user' has a value in 0% of its rows, and had one in 80%"},
           {{.missing = 0.995}, "'user' has a value in 0.5%"}}) {
    EXPECT_THAT(After({}, day), ElementsAre(HasSubstr(told)));
  }
}

TEST_F(PartitionFaultsTest, MilderChangesAndSmallDaysAreNoFault) {
  for (const Day& day : std::vector<Day>{{.rate = 0.2},
                                         {.rate = 0.05},
                                         {.auc = 0.5},
                                         {.missing = 0.9},
                                         {.missing = 0},
                                         {.rows = 99, .rate = 1, .missing = 1},
                                         {.rows = 100, .rate = 0.02, .auc = 0.1}}) {
    EXPECT_THAT(After({}, day), IsEmpty());
  }
  EXPECT_THAT(After({.rate = 0.0002}, {.rate = 0}), IsEmpty());
  EXPECT_THAT(After({.missing = 0.99}, {.missing = 1}), IsEmpty());
  EXPECT_THAT(After({.rows = 5}, {.rows = 0}), IsEmpty());
  EXPECT_THAT(After({.rows = 5, .content = 1}, {.rows = 5, .content = 1}), IsEmpty());
}

TEST_F(PartitionFaultsTest, ChanceAloneStopsNoDay) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const double rate : {0.0005, 0.01, 0.3}) {
    manifest_.clear_data_partitions();
    Add({.rows = 100'000, .rate = rate});
    for (int day = 0; day < 300; ++day) {
      const uint64_t most_rows = uint64_t{2} << (random() % 14);
      const int64_t rows = 1 + static_cast<int64_t>(random() % most_rows);
      const auto drawn = [&](double share) {
        return static_cast<double>(std::binomial_distribution<int64_t>(rows, share)(random)) /
               static_cast<double>(rows);
      };
      EXPECT_THAT(Add({.rows = rows, .rate = drawn(rate), .missing = drawn(0.9)}), IsEmpty())
          << day;
    }
  }
}

TEST_F(PartitionFaultsTest, AQuietSpellDoesNotEraseWhatIsUsual) {
  for (const auto& [rate, faults] : {std::pair{0.0005, 0U}, {0.1, 1U}}) {
    manifest_.clear_data_partitions();
    Add({.rows = 100'000, .rate = rate});
    for (int day = 0; day < 8; ++day) Add({.rows = 30, .rate = rate});
    EXPECT_EQ(Add({.rows = 2000, .rate = 0}).size(), faults);
  }
}

TEST_F(PartitionFaultsTest, AFirstDayIsJudgedByItself) {
  EXPECT_THAT(Add({.rate = 0}), ElementsAre(HasSubstr("every label is 0")));
  manifest_.clear_data_partitions();
  EXPECT_THAT(Add({.rows = 500, .rate = 0, .missing = 1}), IsEmpty());
}

TEST_F(PartitionFaultsTest, ALastingChangeIsAcceptedOnce) {
  manifest_.mutable_job()->mutable_data()->add_accept("day4");
  EXPECT_THAT(After({}, {.rate = 0.6, .missing = 1}), IsEmpty());
  EXPECT_THAT(Add({.rate = 0.6, .missing = 1}), IsEmpty());
  EXPECT_THAT(Add({}), IsEmpty());
}

TEST_F(PartitionFaultsTest, ARepeatIsFoundHoweverOldAndAParentsDayMayBeTrainedAgain) {
  Add({.content = 7});
  const pb::DataPartition first = manifest_.data_partitions(0);
  for (int day = 0; day < 30; ++day) Add({});
  EXPECT_THAT(Add({.content = 7}), ElementsAre("it has the same rows as day1"));
  manifest_.clear_data_partitions();
  *manifest_.mutable_parent()->add_partitions() = first;
  EXPECT_THAT(Add({.content = 7}), ElementsAre("it has the same rows as day1"));
  manifest_.clear_data_partitions();
  EXPECT_THAT(Add({.content = 7}, "day1"), IsEmpty());
}

TEST_F(PartitionFaultsTest, ARegressionIsJudgedByItsMean) {
  manifest_.mutable_job()->mutable_data()->add_objective(pb::OBJECTIVE_KIND_REGRESSION);
  EXPECT_THAT(After({.rate = 5}, {.rate = 6, .rmse = 2}), IsEmpty());
  EXPECT_THAT(After({.rate = 5}, {.rate = 500, .rmse = 500}), ElementsAre(HasSubstr("mean label")));
  EXPECT_THAT(After({.rate = 1}, {.rate = 0}), ElementsAre(HasSubstr("mean label is 0")));
  EXPECT_THAT(After({.rate = 0.01}, {.rate = 0}), IsEmpty());
}

}  // namespace
}  // namespace oarlock
