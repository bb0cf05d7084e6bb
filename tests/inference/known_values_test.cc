#include "inference/known_values.h"

#include <google/protobuf/text_format.h>

#include "metrics/coverage.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

template <typename Message>
Message Parsed(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

// For a model with the one feature `user`.
bool Stops(const std::string& trained, double rows, double missing, double new_keys,
           uint64_t distinct_new_keys = 100) {
  CoverageTally tally;
  tally.Fit(1);
  tally.counts.set_rows(rows);
  tally.counts.set_missing_rows(0, missing);
  tally.counts.set_keys(0, rows - missing);
  tally.counts.set_new_keys(0, new_keys);
  for (uint64_t key = 0; key < distinct_new_keys; ++key) tally.NoteNewKey(0, key);
  const auto model = Parsed<pb::Export>(
      Cat("recipe { sparse { name: 'user' } } coverage { name: 'user' ", trained, " }"));
  return !FindUnknownFeatures(model, tally).empty();
}

TEST(KnownValues, AFeatureMustFallFromOver80PercentToUnder2InAThousandRows) {
  EXPECT_TRUE(Stops("new_share: 0.19", 1000, 0, 981));
  EXPECT_TRUE(Stops("new_share: 0.1 missing_share: 0.1", 1000, 490, 491));
  EXPECT_FALSE(Stops("new_share: 0.19", 1000, 0, 979));
  EXPECT_FALSE(Stops("new_share: 0.19", 999, 0, 999));
  EXPECT_FALSE(Stops("new_share: 0.21", 1000, 0, 1000));
  EXPECT_FALSE(Stops("new_share: 0.11 missing_share: 0.11", 1000, 1000, 0));
  EXPECT_FALSE(Stops("new_share: 0 is_new_daily: true", 1000, 0, 1000));
  // Training counted no keys.
  EXPECT_FALSE(Stops("", 1000, 0, 1000));
  EXPECT_TRUE(Stops("", 1000, 1000, 0, 0));
}

TEST(KnownValues, AFewNewUsersInAShortLogAreChanceButTwoNewGendersAreNot) {
  EXPECT_FALSE(Stops("new_share: 0.1", 1000, 0, 1000, 3));
  EXPECT_TRUE(Stops("new_share: 0.1", 1000, 0, 1000, 6));
  EXPECT_TRUE(Stops("new_share: 0.1", 10000, 0, 10000, 3));
  EXPECT_TRUE(Stops("new_share: 0.1", 1000, 999, 1, 1));
  EXPECT_TRUE(Stops("new_share: 0", 1000, 0, 1000, 2));
}

TEST(KnownValues, DatesAreToldByTheirFormAndPlainNumbersByTheirColumn) {
  const auto holds_dates = [](const std::string& column, const std::string& cell) {
    return HoldsDates(column, std::array{std::string(), cell});
  };
  for (const char* date :
       {"2024-03-01", "2024/3/1", "01.03.2024", "3/31/2024", "20240301", "2024030117",
        "2024-03-01 17:00:00.000", "2024-03-01T17:00Z", "2024-03", "01-Mar-2024", "2024-W09"}) {
    EXPECT_TRUE(holds_dates("c", date)) << date;
  }
  for (const char* other : {"", "17", "u2024-03-01", "20241301", "12345678", "1.2.3", "2024"})
    EXPECT_FALSE(holds_dates("c", other)) << other;
  for (const char* column : {"day", "hour", "event_ts", "eventDate"})
    EXPECT_TRUE(holds_dates(column, "14102100")) << column;
  for (const char* column : {"day_of_week", "candidate", "holiday"})
    EXPECT_FALSE(holds_dates(column, "3")) << column;
  EXPECT_FALSE(holds_dates("day", "Monday"));
  EXPECT_FALSE(HoldsDates("c", std::array<std::string, 2>{"20240301", "20249999"}));
}

TEST(KnownValues, FolderColumnsAndWhatEachPartitionBringsAnewAreStoredAsSuch) {
  const auto partition = [](int new_offers, int new_users) {
    return Cat("data_partitions { survey { figures {} features { name: 'offer' keys: 10 new_keys: ",
               new_offers, "} features { name: 'user' keys: 10 new_keys: ", new_users, " } } }");
  };
  const auto manifest = Parsed<pb::Manifest>(Cat(
      R"(job { data { sparse { name: 'offer' } sparse { name: 'run' } sparse { name: 'user' } } }
         files { path: '/logs/Run=7/user=1.parquet' }
         progress { coverage { rows: 8 missing_rows: [0, 0, 2] keys: [0, 8, 6] new_keys: [0, 0, 3] } })",
      partition(10, 1), partition(10, 10)));
  const std::vector<pb::FeatureCoverage> features = CoverageOf(manifest);
  ASSERT_EQ(features.size(), 3);
  EXPECT_TRUE(features[0].is_new_daily() && features[1].is_new_daily());
  EXPECT_FALSE(features[2].is_new_daily() || features[0].has_new_share());
  EXPECT_EQ(features[2].missing_share(), 0.25);
  EXPECT_EQ(features[2].new_share(), 0.5);
}

TEST(KnownValues, WithNoStoredCoverageOnlyKnowingNothingCounts) {
  auto counts = Parsed<pb::Coverage>(
      "rows: 1000 missing_rows: [1000, 0] keys: [0, 1000] new_keys: [0, 1000]");
  EXPECT_TRUE(KnowsNoFeature(counts));
  counts.set_new_keys(1, 900);
  EXPECT_FALSE(KnowsNoFeature(counts));
}

TEST(KnownValues, AModelWhoseTrainingCountedNoKeyHasNoKeyCoverage) {
  const auto has = [](const std::string& coverage) {
    return HasKeyCoverage(Parsed<pb::Export>("recipe { sparse { name: 'user' } } " + coverage));
  };
  EXPECT_FALSE(has("") || has("coverage { name: 'user' }"));
  EXPECT_TRUE(has("coverage { name: 'user' new_share: 0 }") && has("coverage { name: 'n' }"));
}

TEST(KnownValues, RowsThatWereNotCountedAreTakenToBeUnknown) {
  auto model = Parsed<pb::Export>(
      "recipe { sparse { name: 'item' } sparse { name: 'user' } } "
      "coverage { name: 'item' new_share: 0.5 } coverage { name: 'user' new_share: 0 }");
  const auto counts = Parsed<pb::Coverage>(
      "rows: 1000 missing_rows: [0, 0] keys: [1000, 1000] new_keys: [1000, 500]");
  for (int pass = 0; pass < 2; ++pass, model.clear_coverage()) {
    EXPECT_TRUE(KnowsEnoughFor(model, counts, 24'000, 1));
    EXPECT_FALSE(KnowsEnoughFor(model, counts, 26'000, 1));
    EXPECT_FALSE(KnowsEnoughFor(model, counts, 24'000, 2));
  }
}

TEST(Coverage, FewStepsAreMeasuredAndTheFirstOnesFade) {
  pb::Coverage sum;
  int measured = 0;
  for (int64_t step = 0; step < 100'000; ++step) {
    if (!IsCoverageStep(step)) continue;
    ++measured;
    FadeIn(Parsed<pb::Coverage>(Cat("rows: 1 keys: 1 new_keys: ", step < 10'000 ? 1 : 0)), sum);
  }
  EXPECT_EQ(measured, 63);
  EXPECT_LT(sum.new_keys(0) / sum.keys(0), 0.01);
}

}  // namespace
}  // namespace oarlock
