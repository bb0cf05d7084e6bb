#include <bit>

#include <absl/strings/str_format.h>

#include "data/formats/cells.h"
#include "data/formats/format_table.h"
#include "data/formats/number_text.h"
#include "data/formats/numbers.h"
#include "tests/support/check.h"
#include "tests/support/memory_storage.h"
#include "tests/support/random_files.h"
#include "tests/support/saving.h"

namespace oarlock {
namespace {

using namespace std::string_literals;

class FormatTest : public testing::TestWithParam<const char*> {
 protected:
  // A third each as it is, under gzip, and under zstd.
  void ExpectReadBack(uint64_t seed, size_t rows) {
    Random random({seed, rows});
    const WrittenFile file = RandomFile(GetParam(), rows, random);
    SCOPED_TRACE(Cat("seed ", seed, ": ", Escape(file.bytes.substr(0, 2000))));
    MemoryStorage storage;
    Must(storage.Replace("rows", seed % 3 == 0 ? file.bytes
                                               : InPieces(seed % 3 == 1 ? Gzip : Zstd, file.bytes,
                                                          1 + random.Below(4), random)));
    pb::DataConfig data = WrittenData(GetParam());
    data.set_decimal(file.decimal);
    ASSERT_EQ(DetectFormat(storage, "rows"), StatusOr<std::string>(GetParam()));
    ExpectRows(StreamRows(storage, "rows", data), file.rows);
    ExpectRows(IndexAndReadRows(storage, "rows", data), file.rows);
  }

  static void ExpectRows(const StatusOr<ReadRows>& rows, const ReadRows& expected) {
    ASSERT_EQ(rows.status(), OkStatus());
    for (size_t i = 0; i < std::min(rows->size(), expected.size()); ++i) {
      ASSERT_EQ((*rows)[i], expected[i]);
    }
    ASSERT_EQ(rows->size(), expected.size());
  }
};

TEST_P(FormatTest, WhatWasWrittenComesBack) {
  const uint64_t seeds = GetParam() == "csv"s ? 600 : 60;
  for (uint64_t seed = 0; seed < seeds && !HasFailure(); ++seed) {
    ExpectReadBack(seed, 1 + Random({seed}).Below(40));
  }
}

TEST_P(FormatTest, SoDoesAFileOfSeveralBlocks) {
  for (uint64_t seed = 0; seed < 3; ++seed) {
    ExpectReadBack(seed, GetParam() == "criteo"s ? 2000 : 9000);
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, FormatTest, testing::ValuesIn(kWrittenFormats),
                         [](const auto& info) { return std::string(info.param); });

StatusOr<std::string> FormatOf(const std::string& bytes) {
  MemoryStorage storage;
  Must(storage.Replace("rows", bytes));
  return DetectFormat(storage, "rows");
}

TEST(DetectFormat, IsNotMisledByColonsOrABadRow) {
  for (const auto& [text, format] : {
           std::pair{"y,time\n1,12:30\n0,08:15\n", "csv"},
           {"1,2024-01-01 12:30\n0,2024-01-02 08:15\n", "csv"},
           {"1\t12:30\ta\n0\t08:15\tb\n", "csv"},
           {"y;url\n1;http://a/b\n", "csv"},
           {"1\n0 3:1\n1\n0 2:1 4:1\n", "libsvm"},
           {"1 1:1\n0 2\n1 3:1\n0 4:0.5\n", "libsvm"},
           {"1 0:1:1\n0 1:\n1 1:3:1\n0 2:4:0.5\n", "libffm"},
           {"click:1 1:17 1:18\nclick:0 2:5\n", "slots"},
           {"", ""},
           {"\n \n\r\n", ""},
       }) {
    EXPECT_EQ(Must(FormatOf(text)), format) << text;
  }
  EXPECT_EQ(Must(FormatOf(Gzip(""))), "");
  EXPECT_EQ(Must(FormatOf("PAR1\x15\x04\x15\x00\x00"s)), "parquet");
  EXPECT_THAT(FormatOf("PK\x03\x04\x14\x00\x06\x00"s), IsMistake("zip"));
}

TEST(ParseNumber, GivesBackWhatWasPrinted) {
  Random random({1});
  for (int i = 0; i < 5000; ++i) {
    const auto number = std::bit_cast<double>(random.Next());
    if (!std::isfinite(number)) continue;
    NumberBuffer buffer;
    for (std::string text : {absl::StrFormat("%.17g", number), absl::StrFormat(" %+.16E", number),
                             std::string(NumberText(number, buffer))}) {
      ASSERT_EQ(ParseNumber(text, Decimal::kPoint).value, number) << text;
      std::ranges::replace(text, '.', ',');
      ASSERT_EQ(ParseNumber(text, Decimal::kComma).value, number) << text;
    }
  }
}

TEST(ParseNumber, ReadsMarksByTheFilesDecimalMark) {
  using enum Decimal;
  for (const auto& [text, decimal, value] : {
           std::tuple{"1.234", kUnknown, 1.234},
           {"1.234", kPoint, 1.234},
           {"1.234", kComma, 1234},
           {"1,234", kPoint, 1234},
           {"1,234", kComma, 1.234},
           {"1,5", kUnknown, 1.5},
           {"0,125", kUnknown, 0.125},
           {"1234,567", kUnknown, 1234.567},
           {"1,234,567.5", kPoint, 1234567.5},
           {"-1.234.567,5", kComma, -1234567.5},
           {"1 234,5", kComma, 1234.5},
           {"1\u202F234", kUnknown, 1234},
           {"1'234.5", kUnknown, 1234.5},
           {"\u2212３٧", kUnknown, -37},
           {".5", kPoint, 0.5},
           {"TRUE", kUnknown, 1},
           {"false", kComma, 0},
       }) {
    const Number number = ParseNumber(text, decimal);
    EXPECT_EQ(number.kind, Number::kFinite) << text;
    EXPECT_EQ(number.value, value) << text;
  }
  EXPECT_EQ(ParseNumber("1,234", kUnknown).kind, Number::kAmbiguous);
  EXPECT_EQ(ParseNumber("1,5", kPoint).kind, Number::kBad);
  EXPECT_EQ(ParseNumber("1.5", kComma).kind, Number::kBad);
  for (const char* text : {"1.5", "1,234.5", "1,234,567"}) EXPECT_EQ(DecimalShownBy(text), kPoint);
  for (const char* text : {"1,5", "1.234,5", "1.234.567"}) EXPECT_EQ(DecimalShownBy(text), kComma);
  for (const char* text : {"12", "1,234", "1.234", "a.b"})
    EXPECT_EQ(DecimalShownBy(text), kUnknown);
}

TEST(ParseNumber, TellsMissingFromBad) {
  for (const Decimal decimal : {Decimal::kUnknown, Decimal::kPoint, Decimal::kComma}) {
    for (const char* text :
         {"", " ", "NA", "n/a", "#N/A", "<NA>", "NaN", "NULL", "None", "\\N", " ? ", "-"}) {
      EXPECT_EQ(ParseNumber(text, decimal).kind, Number::kMissing) << text;
    }
    for (const char* text : {"infinite", "1e999", "0x10", "+-1", "--1", "1e", ".", "1 2",
                             "12 34 56", "1.2.3", "1,,234", "%5", "$5%", "1-", "1\xFF"}) {
      EXPECT_EQ(ParseNumber(text, decimal).kind, Number::kBad) << text;
    }
  }
}

TEST(PackedRows, ComeBackAndAreRefusedWhenCutWithinACell) {
  const std::string longer(300, 'x');
  std::string row(400, '\0');
  char* const first_end = packed::WriteValue(row.data(), "a");
  char* const list = packed::WriteListHeader(first_end, 2);
  row.resize(packed::WriteValue(packed::WriteValue(list, ""), longer) - row.data());
  Cells cells;
  ASSERT_TRUE(packed::Unpack(row, cells));
  ASSERT_EQ(cells.size(), 2);
  ASSERT_EQ(cells.count(1), 2);
  EXPECT_EQ(cells.value(0, 0), "a");
  EXPECT_EQ(cells.value(1, 0), "");
  EXPECT_EQ(cells.value(1, 1), longer);
  for (size_t size = 1; size < row.size(); ++size) {
    EXPECT_EQ(packed::Unpack(row.substr(0, size), cells), row.data() + size == first_end) << size;
  }
}

}  // namespace
}  // namespace oarlock
