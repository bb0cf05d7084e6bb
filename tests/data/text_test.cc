#include <cmath>

#include "base/random.h"
#include "data/features/bad_rows.h"
#include "data/features/keys.h"
#include "data/files/files.h"
#include "data/formats/records.h"
#include "tests/support/check.h"
#include "tests/support/read_back.h"
#include "tests/support/saving.h"

namespace oarlock {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Keys, MatchTheDocumentedVectors) {
  EXPECT_EQ(KeyOf(FeatureSeed("user"), "42"), 5505776521080710605U);
  EXPECT_EQ(KeyOf(FeatureSeed("User"), ""), 8788928877496017171U);
  EXPECT_EQ(KeyOf(FeatureSeed("genres"), "Sci-Fi"), 3909112682462905736U);
  EXPECT_EQ(FeatureId("user"), 1544597298U);
}

TEST(Keys, OnlyAPointAndZerosAreDropped) {
  for (const char* text : {" 260 ", "260.0", "260.000\r"}) EXPECT_EQ(CanonicalText(text), "260");
  EXPECT_EQ(CanonicalText("-1.0"), "-1");
  for (const char* text :
       {"007", "12345e10", "260.", ".0", "2.50", "v1.0", "1.0.0", "000", "-.0", ""}) {
    EXPECT_EQ(CanonicalText(text), text);
  }
}

TEST(Records, WhatACsvWriterWroteComesBack) {
  const TempDir dir;
  LocalStorage storage;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Random random({seed});
    const Dialect dialect{",;\t|"[seed % 4]};
    std::string text;
    std::vector<std::pair<int64_t, std::vector<std::string>>> rows(1 + random.Below(20));
    for (auto& [line, cells] : rows) {
      text += random.Below(5) == 0 ? "\n" : "";
      line = 1 + std::ranges::count(text, '\n');
      cells = {"x"};
      text += "x";
      for (uint64_t left = random.Below(30); left > 0; --left) {
        std::string& cell = cells.emplace_back();
        for (uint64_t n = random.Below(8); n > 0; --n)
          cell += "abc1.,;\t|\"\n"[random.Below(seed % 3 == 0 ? 4 : 11)];
        std::string quoted = "\"";
        for (const char c : cell) quoted.append(c == '"' ? 2 : 1, c);
        text += dialect.delimiter.first() +
                (cell.find_first_of(",;\t|\"\n") == std::string::npos ? cell : quoted + '"');
      }
      text += seed % 2 == 0 ? "\n" : "\r\n";
    }
    if (seed % 5 == 0) text.pop_back();
    RecordScanner scanner(Must(Input::Open(storage, dir.Write("rows.csv", text))), "rows.csv",
                          dialect, 0, 1,
                          /*block_bytes=*/2 + random.Below(64));
    CellSplitter splitter(dialect);
    for (const auto& [line, cells] : rows) {
      const Record record = Must(scanner.Next()).value_or(Record());
      ASSERT_EQ(record.line, line) << seed;
      ASSERT_TRUE(splitter.Split(record.text)) << seed;
      ASSERT_EQ(splitter.size(), cells.size()) << seed;
      for (size_t i = 0; i < cells.size(); ++i) ASSERT_EQ(splitter[i], cells[i]) << seed;
    }
    EXPECT_FALSE(Must(scanner.Next()).has_value());
  }
}

class ParseTest : public testing::Test {
 protected:
  void SetUp() override {
    data_.set_format("csv");
    data_.add_label("y");
    data_.add_dense()->set_name("n");
    data_.add_sparse()->set_name("id");
    pb::SparseColumn& tags = *data_.add_sparse();
    tags.set_name("tags");
    tags.set_split("/");
  }

  StatusOr<Batch> Parse(const std::string& text, Labels labels = Labels::kRequired) {
    return StreamBatch(storage_, dir_.Write("rows", text), data_, labels);
  }

  // The rows (1, 3, 260, a/b) and (0, -1.5, "", "").
  static void ExpectTheTwoRows(const Batch& batch) {
    const auto key = [](const char* feature, const char* text) {
      return KeyOf(FeatureSeed(feature), text);
    };
    EXPECT_THAT(batch.dense,
                ElementsAre(testing::FloatEq(std::log(4.0F)), testing::FloatEq(-std::log(2.5F))));
    EXPECT_THAT(batch.sparse[0].keys, ElementsAre(key("id", "260"), key("id", "")));
    EXPECT_THAT(batch.sparse[1].keys,
                ElementsAre(key("tags", "a"), key("tags", "b"), key("tags", "")));
    EXPECT_THAT(batch.sparse[1].offsets, ElementsAre(0, 2, 3));
  }

  TempDir dir_;
  LocalStorage storage_;
  pb::DataConfig data_;
};

TEST_F(ParseTest, HowAFileWasSavedDoesNotMatter) {
  for (const char* text : {
           "y,n,id,tags\n1,3,260,a/b\n0,-1.5,,\n",
           "\xEF\xBB\xBFY;N;ID;Tags\r\nyes;+3.0;260.0;a/b/\r\n;;;\r\nFALSE;-15e-1;;/",
           "Clicks, by day\n\n\ttags\tid\tn\ty\n7\t a / b \t 260\t3 \t1.0\n8\t\t\t-1.5\t-1\n\n",
           "\"y\"|\"n\"|\"id\"|\"tags\"|note\n\"1\"|3| \"260\" "
           "|a/b|\"two\nlines\"\n0|-1.5|\"\"||5\" disk\n",
       }) {
    SCOPED_TRACE(text);
    const Batch batch = Must(Parse(text));
    ExpectTheTwoRows(batch);
    EXPECT_THAT(batch.labels, ElementsAre(1, 0));
    EXPECT_THAT(batch.bad_rows, testing::IsEmpty());
  }
}

TEST_F(ParseTest, BareCrsAndGzipAreRead) {
  ExpectTheTwoRows(Must(Parse("y,n,id,tags,note\r1,3,260,a/b,c\r0,-1.5,,,\r")));
  ExpectTheTwoRows(Must(Parse(Gzip("y,n,id,tags\n1,3,260,a/b\n0,-1.5,,\n"))));
}

TEST_F(ParseTest, GivenColumnsAndPositiveValuesAreUsed) {
  for (const char* name : {"n", "id", "tags", "y"}) data_.add_columns(name);
  data_.add_positive(">50K");
  const Batch batch = Must(Parse("|a title\n3, 260, a/b, >50K\n-1.5, , , <=50K\n"));
  ExpectTheTwoRows(batch);
  EXPECT_THAT(batch.labels, ElementsAre(1, 0));
  ExpectTheTwoRows(Must(Parse("3,260,a/b\n-1.5,,\n", Labels::kIgnored)));
}

TEST_F(ParseTest, GivenColumnsYieldToAHeaderAndHideNoCutRow) {
  for (const char* name : {"y", "n", "id", "tags"}) data_.add_columns(name);
  ExpectTheTwoRows(Must(Parse("tags,id,n\na/b,260,3\n,,-1.5\n", Labels::kIgnored)));
  EXPECT_EQ(Must(Parse("1\n1,3,260,a/b\n0,-1.5,,\n")).bad_rows.size(), 1);
}

TEST_F(ParseTest, WithNoLabelARowOfEmptyCellsIsARow) {
  EXPECT_EQ(Must(Parse("n,id,tags\n1,a,b\n,,\n\n1,a,b\n", Labels::kIgnored)).rows(), 3);
  EXPECT_EQ(Must(Parse("y,n,id,tags\n1,1,a,b\n,,,\n", Labels::kIgnored)).rows(), 1);
}

TEST_F(ParseTest, TwoStrayQuotesDoNotSwallowRowsUnseen) {
  const std::string text = "y,n,id,tags\n1,1,\"a,x\n0,2,b,x\n0,3,12\",x\n1,4,c,x\n";
  const Batch batch = Must(Parse(text));
  ASSERT_EQ(batch.bad_rows.size(), 1);
  EXPECT_THAT(batch.bad_rows[0].reason, HasSubstr("quotes join 3 lines"));
  data_.set_quoting(false);
  EXPECT_EQ(Must(Parse(text)).rows(), 4);
}

TEST_F(ParseTest, ABadRowSpoilsOnlyItself) {
  const Batch batch =
      Must(Parse("y,n,id,tags\n2,1,a,b\n1,3,260,a/"
                 "b\n1,x,a,b\n1,1e999,a,b\n1,1,\"a,b\n1,1\n,1,a,b\n0,-1.5,\"\",\n"));
  ExpectTheTwoRows(batch);
  std::vector<std::string> reasons;
  reasons.reserve(batch.bad_rows.size());
  for (const BadRow& row : batch.bad_rows) reasons.push_back(Cat(row.origin.line, " ", row.reason));
  EXPECT_THAT(reasons, ElementsAre(HasSubstr("2 the label '2'"), HasSubstr("4 column n: 'x'"),
                                   HasSubstr("5 column n: '1e999'"), HasSubstr("6 a quoted cell"),
                                   "7 expected 4 cells, found 2", "8 the label is empty"));
}

TEST_F(ParseTest, RawKeysAreTakenAsTheyAre) {
  data_.mutable_sparse(1)->set_raw(true);
  const Batch batch = Must(
      Parse("y,n,id,tags\n1,0,a,0/18446744073709551615\n1,0,b,1/18446744073709551616\n1,0,c,7\n"));
  EXPECT_THAT(batch.sparse[1].keys, ElementsAre(0, UINT64_MAX, 7));
  EXPECT_EQ(batch.sparse[0].keys.size(), 2);
  EXPECT_EQ(batch.bad_rows.size(), 1);
}

TEST_F(ParseTest, AFileThatCannotBeReadSaysWhy) {
  EXPECT_THAT(Parse("y,n,id,tag\n"), IsMistake("no column 'tags'; the nearest is 'tag'"));
  EXPECT_THAT(Parse("y,n,id,tags,ID\n"), IsMistake("2 columns named 'id'"));
  EXPECT_THAT(Parse("\x1F\x8B\x08"), IsMistake("gzip"));
  EXPECT_THAT(Parse("y,n,id,tags\n" + std::string(5 << 20, 'x')),
              IsMistake("rows:2: the line is longer than 4 MiB"));
}

TEST(BadRowLimit, TakesCountsAndShares) {
  for (const auto& [setting, most] : {std::pair{"0", 0}, {"3", 3}, {"0.7%", 14}, {"auto", 20}}) {
    const BadRowLimit limit = Must(BadRowLimit::Parse(setting));
    Must(limit.Check("f", 2000, most, ""));
    EXPECT_THAT(limit.Check("f", 2000, most + 1, ""), IsMistake("max_bad_rows"));
  }
  for (const char* setting : {"-1", "0.5", "101%", "nan%", "many"})
    EXPECT_FALSE(BadRowLimit::Parse(setting).ok());
}

TEST(Files, FoldersAndGlobsExpandInNameOrder) {
  const TempDir dir;
  const std::string b = dir.Write("logs[1]/b.csv", "");
  const std::string a = dir.Write("logs[1]/a/x.txt", "");
  dir.Write("logs[1]/_SUCCESS", "");
  dir.Write("logs[1]/.b.csv.crc", "");
  EXPECT_THAT(Must(FileFinder().Expand(dir.path() + "/logs[1]")), ElementsAre(a, b));
  EXPECT_THAT(Must(FileFinder().Expand(dir.path() + "/logs[1]/*.csv")), ElementsAre(b));
  EXPECT_THAT(FileFinder().Expand(dir.path() + "/*.tsv"), IsMistake("no file matches"));
}

}  // namespace
}  // namespace oarlock
