#include <set>

#include "data/formats/limits.h"
#include "tests/support/check.h"
#include "tests/support/memory_storage.h"
#include "tests/support/random_files.h"
#include "tests/support/saving.h"

namespace oarlock {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kPath = "the-file";

// Reads both ways, which must agree.
StatusOr<ReadRows> Read(const std::string& bytes, const pb::DataConfig& data) {
  MemoryStorage storage;
  Must(storage.Replace(kPath, bytes));
  StatusOr<ReadRows> rows = StreamRows(storage, kPath, data);
  const StatusOr<ReadRows> indexed = IndexAndReadRows(storage, kPath, data);
  EXPECT_EQ(indexed.status().code(), rows.status().code()) << indexed.status();
  if (rows.ok() && indexed.ok()) {
    EXPECT_EQ(*indexed, *rows);
  }
  return rows;
}

// A file of three members or frames, with a row in each.
class FramesTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const bool is_text = GetParam() != "tfrecord";
    data_ = WrittenData(is_text ? "csv" : "tfrecord");
    Random random({1});
    for (const char* text : {"y,n,id,tags\n1,2,a,b/b/b/b/b/b/b\n", "0,3,c,\n", "1,,d,e\n"}) {
      bytes_ += is_text ? (GetParam() == "gzip" ? Gzip : Zstd)(text)
                        : RandomFile("tfrecord", 1, random).bytes;
      ends_.insert(bytes_.size());
    }
    rows_ = Must(Read(bytes_, data_));
    ASSERT_EQ(rows_.size(), 3);
  }

  pb::DataConfig data_;
  std::string bytes_;
  std::set<size_t> ends_;
  ReadRows rows_;
};

TEST_P(FramesTest, ACutWithinOneIsNeverACleanEnd) {
  ReadRows whole;
  for (size_t size = 1; size <= bytes_.size(); ++size) {
    const StatusOr<ReadRows> rows = Read(bytes_.substr(0, size), data_);
    if (ends_.contains(size)) {
      whole.push_back(rows_[whole.size()]);
      EXPECT_EQ(Must(rows), whole);
    } else {
      ASSERT_THAT(rows, IsMistake(kPath)) << size;
    }
  }
}

TEST_P(FramesTest, AFlippedBitIsAnErrorOrChangesNoRow) {
  for (size_t bit = 0; bit < 8 * bytes_.size(); ++bit) {
    std::string flipped = bytes_;
    flipped[bit / 8] ^= 1 << bit % 8;
    const StatusOr<ReadRows> rows = Read(flipped, data_);
    if (rows.ok() && GetParam() != "tfrecord") {
      ASSERT_EQ(*rows, rows_) << bit;
    } else {
      ASSERT_THAT(rows, IsMistake(kPath)) << bit;
    }
  }
}

TEST_P(FramesTest, JunkAfterTheLastIsAnError) {
  for (const char* junk : {"x", "1,2,a,b\n1,2,a,b\n1,2,a,b\n"}) {
    EXPECT_THAT(Read(bytes_ + junk, data_), IsMistake(kPath));
  }
}

INSTANTIATE_TEST_SUITE_P(Damage, FramesTest, testing::Values("gzip", "zstd", "tfrecord"),
                         [](const auto& info) { return info.param; });

TEST(Damage, BrokenUtf16IsAnError) {
  for (const bool big_endian : {false, true}) {
    const std::string bytes = Utf16("y,n,id,tags\n1,2,a,😀", big_endian);
    const pb::DataConfig data = WrittenData("csv");
    EXPECT_EQ(Must(Read(bytes, data)).size(), 1);
    const std::string half = bytes.substr(0, bytes.size() - 2);
    for (const std::string& broken : {bytes + "x", half, half + bytes.substr(2)}) {
      EXPECT_THAT(Read(broken, data), IsMistake("UTF-16"));
    }
  }
}

// The lines of the bad rows, and then the number of good ones.
std::vector<int64_t> BadLinesAndGoodRows(const std::string& bytes, const pb::DataConfig& data) {
  const ReadRows rows = Must(Read(bytes, data));
  std::vector<int64_t> found;
  for (const ReadRow& row : rows) {
    if (!row.reason.empty()) found.push_back(row.line);
  }
  found.push_back(std::ssize(rows) - std::ssize(found));
  return found;
}

TEST(Damage, ABadRowSpoilsOnlyItselfInEveryFormat) {
  Random random({1});
  const std::string frame = RandomFile("tfrecord", 1, random).bytes;
  using Rows = std::vector<std::string>;
  for (const auto& [format, good, bad_rows] : {
           std::tuple{"libsvm", "1 2:3\n"s,
                      Rows{"2 2:3\n", "1 2\n", "1 2:\n", "1 2:x\n", "1 2:inf\n", "2:3\n"}},
           {"libffm", "1 0:2:3 1:1:1 2:1:1\n", {"1 0:2\n", "1 0:2:x\n", "1 0:2:3:4\n", "0:2:3\n"}},
           {"slots", "y:1 n:2 id:a tags:b\n", {"y:1 id\n", "n:2\n", "y:1 n:x\n", "y:1 id:a\0\n"s}},
           {"tfrecord", frame, {FrameOfRecord("\xFF\xFF"), FrameOfRecord("")}},
       }) {
    for (const std::string& bad : bad_rows) {
      EXPECT_THAT(BadLinesAndGoodRows(Cat(good, good, bad, good), WrittenData(format)),
                  ElementsAre(3, 3))
          << format << ": " << Escape(bad);
    }
  }
}

std::string Repeated(const std::string& text, size_t count) {
  std::string all;
  for (size_t i = 0; i < count; ++i) all += text;
  return all;
}

TEST(Limits, ALineMayHaveFourMebibytes) {
  const std::string longest = "y,n,id,tags\n1,2,a," + std::string(kMaxRecordBytes - 6, 'b');
  const pb::DataConfig data = WrittenData("csv");
  EXPECT_THAT(BadLinesAndGoodRows(longest + "\n0,1,a,b\n", data), ElementsAre(2));
  for (const std::string& bytes : {longest + "b\n", Zstd(longest + "b\n")}) {
    EXPECT_THAT(Read(bytes, data), IsMistake("the-file:2: the line is longer than 4 MiB"));
  }
}

TEST(Limits, AnEndlessLineIsRefusedWithoutReadingIt) {
  // It would unpack to 64 GiB.
  const std::string bytes = Repeated(Zstd(std::string(1 << 20, 'x')), 1 << 16);
  for (const char* format : {"csv", "libsvm"}) {
    EXPECT_THAT(Read(bytes, WrittenData(format)), IsMistake("longer than 4 MiB"));
  }
}

TEST(Limits, SoIsALongerTfRecord) {
  EXPECT_THAT(Read(FrameOfRecord(std::string(kMaxRecordBytes + 1, '\0')), WrittenData("tfrecord")),
              IsMistake("4 MiB"));
}

TEST(Limits, AFileMayHaveAHundredThousandColumns) {
  const auto file = [](size_t columns) {
    std::string header = "y,n,id,tags";
    for (size_t i = 4; i < columns; ++i) header += Cat(",c", i);
    return Cat(header, "\n1", Repeated(",1", columns - 1), "\n");
  };
  EXPECT_THAT(BadLinesAndGoodRows(file(kMostColumns), WrittenData("csv")), ElementsAre(1));
  EXPECT_THAT(Read(file(kMostColumns + 1), WrittenData("csv")), IsMistake("100,000"));
}

TEST(Limits, ACellMayHaveAHundredThousandValues) {
  for (const auto& [format, header, start, value] : {
           std::tuple{"csv", "y,n,id,tags\n", "1,2,a,", "b/"},
           {"slots", "", "y:1 n:2 id:a", " tags:b"},
           {"libsvm", "", "1", " 2:3"},
       }) {
    const std::string most = start + Repeated(value, kMostValues);
    const ReadRows rows = Must(Read(Cat(header, most, "\n", most, value), WrittenData(format)));
    ASSERT_EQ(rows.size(), 2) << format;
    ASSERT_EQ(rows[0].reason, "") << format;
    EXPECT_EQ(rows[0].keys.back().size(), kMostValues) << format;
    EXPECT_THAT(rows[1].reason, HasSubstr("100,000")) << format;
  }
}

TEST(Limits, SoMayACross) {
  const pb::DataConfig data = DataOf(R"(format: 'csv' label: 'y' sparse {name: 'a' split: '/'}
      sparse {name: 'a*b' cross: ['a', 'b'] split: '/'} sparse {name: 'b' split: '/'})");
  const std::string most = Cat("1,", Repeated("x/", 100), ",", Repeated("x/", kMostValues / 100));
  EXPECT_THAT(BadLinesAndGoodRows(Cat("y,a,b\n", most, "\n", most, "x\n"), data),
              ElementsAre(3, 1));
}

}  // namespace
}  // namespace oarlock
