// The parsers of one value.
#include "data/guesses/values.h"

#include <cmath>

#include <absl/strings/str_format.h>

#include "base/random.h"
#include "data/features/time_reader.h"
#include "data/formats/cells.h"
#include "data/guesses/lists.h"
#include "tests/support/check.h"
#include "tests/support/read_back.h"

namespace oarlock {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Texts = std::vector<std::string>;

std::string Canonical(std::string_view text, int key_version = 2,
                      DateOrder order = DateOrder::kUnknown) {
  KeyEncoder keys(Encoding::kAuto, {.date_order = order}, key_version);
  return std::string(keys.Canonical(text).value());
}

TEST(Spelling, IsOneForEachValue) {
  const std::vector<Texts> values = {
      {"true", "True", "TRUE"},
      {"", "\\N", "NaN", "null", "<NA>"},
      {"1.5", "1.50", "15e-1", "0.15E1", "1,5", "1,50"},
      {"54623111", "5.4623111E7", "5.4623111e+07", "54623111.00"},
      {"0.1", "0.10000000149011612", "0.10000000000000001"},
      {"0.00001", "1.e-05", "1e-05", "1.0E-5", "1E-05", ".00001", "1,00E-05", "1,0e-05"},
      {"0", "-0", "-0.0", "0.000", "0E-8"},
      {"12345678901234567890123.5", "1.23456789012345678901235E22"},
      {"inf", "Infinity"},
      {"05:00:00", "05:00:00.000000"},
      {"2026-03-13", "2026-03-13 00:00:00.000000000", "2026-03-13T01:00+01:00", "3/13/2026",
       "13.03.2026", "13 Mar 2026", "3/13/26", "2026-03-12 16:00 PST",
       "2026-03-13 00:00:00 +0000 UTC", "Fri Mar 13 2026 01:00:00 GMT+0100 (Central European Time)",
       "2026/3/13", "March 13, 2026"},
      {"2026-03-13 17:30:05.25", "2026-03-13T17:30:05.250Z", "2026-03-13 12:30:05.25 -0500",
       "3/13/26 5:30:05.25 PM", "13/Mar/2026:17:30:05.25 +0000",
       "Fri Mar 13 17:30:05.25 UTC 2026"}};
  for (const Texts& spellings : values) {
    for (const std::string& text : spellings) EXPECT_EQ(Canonical(text), spellings[0]) << text;
  }
  for (const char* text : {"12345e10", "007", "007.50", "1E5", "NA", "None", "1.2.10", "3/4/2026",
                           "2026-02-30", "v1.10", "truer", "1e+1000", "2026-03", "20260313",
                           "10.0.0.1", "1.", "0.30000000000000004", "1234567.891"})
    EXPECT_EQ(Canonical(text), text);
  EXPECT_EQ(Canonical("3/4/2026", 2, DateOrder::kDayFirst), "2026-04-03");
}

TEST(Spelling, OfVersionOneStaysAsItWas) {
  for (const char* text : {"True", "1.50", "5.4623111E7", "NaN", "1,5", "2026-03-13T00:00:00Z"})
    EXPECT_EQ(Canonical(text, 1), text);
  EXPECT_EQ(Canonical("260.0", 1), "260");
}

TEST(Spelling, OfADoubleIsTheSameInEveryNotation) {
  Random random({1});
  for (int i = 0; i < 2000; ++i) {
    const auto digits = static_cast<int64_t>(random.Below(2'000'000)) - 1'000'000;
    const double x =
        static_cast<double>(digits) * std::pow(10, static_cast<int>(random.Below(16)) - 8);
    const std::string text = Canonical(absl::StrFormat("%.6e", x));
    EXPECT_EQ(Canonical(absl::StrFormat("%.9e", x)), text);
    EXPECT_EQ(Canonical(absl::StrFormat("%.12g", x)), text);
    EXPECT_NEAR(std::stod(text), x, std::abs(x) * 1e-12);
  }
}

TEST(Spelling, KnowsWhatASpreadsheetHasRounded) {
  for (const char* text : {"4.10005E+15", "4,10005E+15", "1E+11", "4.10005123456789E+015"})
    EXPECT_TRUE(IsRoundedId(text)) << text;
  for (const char* text : {"1.0E15", "1e+16", "1.5E+03", "1.23456789012E+11", "E+15"})
    EXPECT_FALSE(IsRoundedId(text)) << text;
}

TEST(Numbers, MayHaveACurrencyOrAPercentSign) {
  const std::vector<std::pair<const char*, double>> amounts = {{"$1,234.50", 1234.5},
                                                               {"-$5", -5},
                                                               {"$-5", -5},
                                                               {"($5.00)", -5},
                                                               {"1.234,5 \u20AC", 1234.5},
                                                               {"\xA3"
                                                                "7",
                                                                7},
                                                               {"CHF 12", 12},
                                                               {"Rs. 12", 12},
                                                               {"12 z\u0142", 12},
                                                               {"12\u5186", 12},
                                                               {"R$ 3,5", 3.5},
                                                               {"1.1%", 0.011},
                                                               {"-7 %", -0.07}};
  for (const auto& [text, value] : amounts) {
    EXPECT_EQ(ParseNumber(text, Decimal::kUnknown).kind, Number::kFinite) << text;
    EXPECT_EQ(ParseNumber(text, Decimal::kUnknown).value, value) << text;
  }
  for (const char* text : {"$", "%", "$5%", "(5)", "-$-5", "5 kg", "$$5"})
    EXPECT_EQ(ParseNumber(text, Decimal::kUnknown).kind, Number::kBad) << text;
  for (const char* text : {"inf", "+Inf", "Infinity", "\u221E"})
    EXPECT_EQ(ParseNumber(text, Decimal::kComma).value, HUGE_VAL) << text;
  EXPECT_EQ(ParseNumber("-inf", Decimal::kPoint).value, -HUGE_VAL);
  EXPECT_EQ(ParseNumber("$1,234", Decimal::kUnknown).kind, Number::kAmbiguous);
  EXPECT_EQ(ParseNumber("1.234", Decimal::kEither).kind, Number::kAmbiguous);
}

// The part, or why the cell is bad.
std::string PartOf(std::string_view cell, pb::TimePart part, const std::string& zone = "UTC",
                   DateOrder order = DateOrder::kUnknown) {
  const TimeReader reader(DataOf(Cat("time_zone: '", zone, "'")), order);
  std::optional<absl::Time> time;
  const std::string reason = reader.Read({&cell, 1}, {}, time);
  return time ? absl::StrFormat("%.13g", reader.PartOf(*time, part)) : reason;
}

TEST(Times, AreReadInAnyUnit) {
  for (const char* text : {"1772341200", "1772341200.0", "1772341200000", "1772341200000000",
                           "1772341200000000000", "1.7723412E9", "20260301050000",
                           "20260301T050000Z", "2026-03-01 05", "Sun, 01 Mar 2026 05:00:00 GMT"})
    EXPECT_EQ(PartOf(text, pb::TIME_PART_UNIX), "1772341200") << text;
  EXPECT_EQ(PartOf("1772341200.25", pb::TIME_PART_UNIX), "1772341200.25");
  EXPECT_EQ(PartOf("20260301", pb::TIME_PART_DAY), "1");
  for (const char* text : {"", "NaT", "NULL", "0000-00-00 00:00:00"})
    EXPECT_EQ(PartOf(text, pb::TIME_PART_HOUR), "");
}

TEST(Times, HaveTheirPartsInTheJobsZone) {
  EXPECT_EQ(PartOf("2026-01-04T23:30:00Z", pb::TIME_PART_HOUR, "Europe/Berlin"), "0");
  EXPECT_EQ(PartOf("2026-07-04T23:30:00Z", pb::TIME_PART_HOUR, "Europe/Berlin"), "1");
  EXPECT_EQ(PartOf("2026-07-04 23:30:00", pb::TIME_PART_HOUR, "Europe/Berlin"), "23");
  EXPECT_EQ(PartOf("2026-01-04T23:30:00Z", pb::TIME_PART_WEEKDAY), "7");
  EXPECT_EQ(PartOf("2026-01-04T23:30:00Z", pb::TIME_PART_WEEKDAY, "+05:30"), "1");
  EXPECT_EQ(PartOf("2027-01-03", pb::TIME_PART_WEEK), "53");
  EXPECT_EQ(PartOf("2027-01-04", pb::TIME_PART_WEEK), "1");
  for (const char* zone : {"Mars/Base", "localtime", "/etc/localtime", "Etc/../UTC", ""})
    EXPECT_THAT(TimeZoneNamed(zone), IsMistake("knows no zone"));
}

TEST(Times, ThatCannotBeReadSayWhy) {
  EXPECT_THAT(PartOf("03/04/2026", pb::TIME_PART_DAY), HasSubstr("the day or the month first"));
  EXPECT_EQ(PartOf("03/04/2026", pb::TIME_PART_DAY, "UTC", DateOrder::kMonthFirst), "4");
  EXPECT_THAT(PartOf("13/04/2026", pb::TIME_PART_DAY, "UTC", DateOrder::kMonthFirst),
              HasSubstr("another order"));
  EXPECT_THAT(PartOf("1.77234E+12", pb::TIME_PART_HOUR), HasSubstr("rounded"));
  for (const char* text :
       {"2026-02-30", "2026-03-01 25:00", "2026-03-01 05:00 IST", "soon", "true"})
    EXPECT_THAT(PartOf(text, pb::TIME_PART_HOUR), HasSubstr("is not a time")) << text;
}

SparseValues Encoded(std::string_view cell, const std::string& settings) {
  const pb::DataConfig data = DataOf(Cat("encoding: 'auto' sparse {name: 'a' ", settings, "}"));
  SparseValues values;
  EXPECT_EQ(KeyEncoder(data, {}).Append(data.sparse(0), 0, {&cell, 1}, values), "") << cell;
  return values;
}

TEST(Lists, ReadAlikeHoweverTheyArePrinted) {
  const auto keys = [](std::string_view cell) { return Encoded(cell, "split: '|'").keys; };
  for (const char* text :
       {"[3, 17]", "[  3  17]", "{3,17}", "(3, 17)", "['3', \"17\"]", "['3' '17']",
        "[3.0, None, 17.0, nan]", "[np.int64(3), np.int64(17)]", "[3|17]"})
    EXPECT_EQ(keys(text), keys("3|17")) << text;
  EXPECT_EQ(keys("[New York, Rome]"), keys("New York|Rome"));
  EXPECT_EQ(keys("[New York]"), keys("New York"));
  EXPECT_EQ(keys(R"(["a, b", 'it\'s', "\u00e9\ud83d\ude00"])"), keys("a, b|it's|\u00e9\U0001F600"));
  EXPECT_EQ(keys("[]"), keys(""));
  EXPECT_THAT(keys("(no genres)"), ElementsAre(KeyOf(0, "(no genres)")));
  EXPECT_THAT(keys("[a]|[b]"), ElementsAre(KeyOf(0, "[a]"), KeyOf(0, "[b]")));
  PrintedList cut;
  EXPECT_EQ(cut.Parse("[1 2 ... 9]"), PrintedList::Result::kCut);
}

TEST(Lists, OfEntriesAreWeighted) {
  const SparseValues plain = Encoded("1:0.5|3:-2", "split: '|' weighted: true");
  for (const char* text :
       {"{'1': 0.5, '3': -2}", R"({"1":0.5,"3":-2.0})", "{1: 0.5, 3: -2}", "{1 -> 0.5, 3 -> -2.0}",
        "[('1', 0.5), ('3', -2.0)]", "(40,[1,3],[0.5,-2.0])", "1\0030.5|3\003-2"}) {
    const SparseValues printed = Encoded(text, "split: '|' weighted: true");
    EXPECT_EQ(printed.keys, plain.keys) << text;
    EXPECT_EQ(printed.values, plain.values) << text;
  }
}

TEST(Lists, LoseTheirPaddingBeforeTheyAreCut) {
  const auto keys = [](std::string_view cell) {
    return Encoded(cell, "split: '|' padding: '0' max_length: 3").keys;
  };
  for (const char* text : {"0|0|4|0|5", "4|0|5|0|0|0|0", "[0.0, 4, 0, 5, 0.0]"})
    EXPECT_THAT(keys(text), ElementsAre(KeyOf(0, "4"), KeyOf(0, "0"), KeyOf(0, "5"))) << text;
  EXPECT_EQ(keys("0|0|0"), keys(""));
}

std::vector<SampleCell> Column(const std::function<std::string(int)>& cell, int rows = 200) {
  std::vector<SampleCell> cells;
  cells.reserve(rows);
  for (int row = 0; row < rows; ++row) cells.push_back({cell(row)});
  return cells;
}

TEST(Guesses, TellPaddingFromValues) {
  const auto padding = [](const std::function<std::string(int)>& cell) {
    return GuessPadding(Column(cell), "|");
  };
  EXPECT_EQ(padding([](int i) { return Cat(i + 1, "|0|0"); }), "0");
  EXPECT_EQ(padding([](int i) { return Cat("999|999|", i); }), "999");
  EXPECT_EQ(padding([](int i) { return Cat("0|", i + 1); }), "");
  EXPECT_EQ(padding([](int i) { return i % 2 == 0 ? "1|0|0" : "0|0|1"; }), "");
  EXPECT_EQ(padding([](int i) { return Cat(i + 1, "|0|7|0|0"); }), "");
}

TEST(Guesses, TellMeasurementsFromIds) {
  const auto are_measured = [](const char* start, const char* end) {
    return AreManyMeasurements(Column([&](int i) { return Cat(start, i, end); }, 2000), "");
  };
  EXPECT_TRUE(are_measured("", ".25"));
  EXPECT_TRUE(are_measured("$", ""));
  EXPECT_TRUE(are_measured("", " kg"));
  EXPECT_FALSE(are_measured("", ""));
  EXPECT_FALSE(are_measured("", ".0"));
  EXPECT_FALSE(are_measured("", "af"));
}

}  // namespace
}  // namespace oarlock
