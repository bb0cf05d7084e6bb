#include "data/files/partitions.h"

#include "tests/support/check.h"

namespace oarlock {
namespace {

using testing::ElementsAre;

TEST(Ranges, ExpandInTheirOwnSpelling) {
  EXPECT_THAT(Must(ExpandRanges("a/{2028-02-28..2028-03-01}/*.gz")),
              ElementsAre("a/2028-02-28/*.gz", "a/2028-02-29/*.gz", "a/2028-03-01/*.gz"));
  EXPECT_THAT(Must(ExpandRanges("{20261231..20270101}")), ElementsAre("20261231", "20270101"));
  EXPECT_THAT(Must(ExpandRanges("{2026/01/31..2026/02/01}/{09..10}")),
              ElementsAre("2026/01/31/09", "2026/01/31/10", "2026/02/01/09", "2026/02/01/10"));
  EXPECT_THAT(Must(ExpandRanges("../day_{9..10}")), ElementsAre("../day_9", "../day_10"));
  for (const char* plain : {"a{b}/../c", "{a..b}", "{1..2", "{}..", "{1}/../{2}"})
    EXPECT_THAT(Must(ExpandRanges(plain)), ElementsAre(plain));
}

TEST(Ranges, KnowHours) {
  EXPECT_THAT(Must(ExpandRanges("{2026-02-28T23..2026-03-01T00}.csv")),
              ElementsAre("2026-02-28T23.csv", "2026-03-01T00.csv"));
  EXPECT_THAT(Must(ExpandRanges("{2026123123..2027010100}")),
              ElementsAre("2026123123", "2027010100"));
  EXPECT_THAT(Must(ExpandRanges("dt={2026-03-01/hour=23..2026-03-02/hour=00}")),
              ElementsAre("dt=2026-03-01/hour=23", "dt=2026-03-02/hour=00"));
  EXPECT_THAT(ExpandRanges("{2026-03-01T23..2026-03-01T24}"), IsMistake("is no hour"));
  EXPECT_THAT(ExpandRanges("{2026-03-01T23..2026-03-02}"), IsMistake("written alike"));
}

TEST(Partitions, AreNamedByWhatTellsThemApart) {
  const auto first_name = [](const std::vector<std::string>& entries) {
    pb::Manifest manifest;
    manifest.mutable_job()->mutable_data()->mutable_train()->Assign(entries.begin(), entries.end());
    return PartitionName(manifest, entries[0]);
  };
  EXPECT_EQ(first_name({"/logs/01/part.csv", "/logs/02/part.csv"}), "01");
  EXPECT_EQ(first_name({"/logs/01/31/*.gz", "/logs/02/01/*.gz"}), "01/31");
  EXPECT_EQ(first_name({"/logs/a.csv", "/logs/b.csv"}), "a.csv");
  EXPECT_EQ(first_name({"s3://logs/dt=1/part-*"}), "dt=1");
}

TEST(Exclusions, CoverFoldersAndPatternsButNoNeighbour) {
  EXPECT_TRUE(Covers("/logs/1", "/logs/1/a.csv"));
  EXPECT_TRUE(Covers("/logs/*-bad", "/logs/1-bad/a.csv"));
  EXPECT_TRUE(Covers("/logs/[1]", "/logs/[1]/a.csv"));
  EXPECT_FALSE(Covers("/logs/1", "/logs/10/a.csv"));
}

}  // namespace
}  // namespace oarlock
