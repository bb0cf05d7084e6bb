#include "data/formats/numbers.h"
#include "data/formats/unicode.h"
#include "tests/support/check.h"
#include "tests/support/memory_storage.h"
#include "tests/support/random_files.h"
#include "tests/support/saving.h"

namespace oarlock {
namespace {

using testing::HasSubstr;

constexpr const char* kHeader = "y,n,id,tags,note\n";

// Reads both ways, which must agree.
StatusOr<ReadRows> Read(const std::string& bytes, const std::string& encoding = "auto",
                        const std::string& format = "csv") {
  pb::DataConfig data = WrittenData(format);
  data.set_encoding(encoding);
  MemoryStorage storage;
  Must(storage.Replace("rows", bytes));
  StatusOr<ReadRows> rows = StreamRows(storage, "rows", data);
  EXPECT_EQ(IndexAndReadRows(storage, "rows", data), rows);
  return rows;
}

// More than the start of a file, from which its layout is found.
std::string AsciiRows() {
  std::string text = kHeader;
  for (int i = 0; i < 2000; ++i) text += Cat("1,2,", i, ",a/b,", std::string(100, 'x'), "\n");
  return text;
}

TEST(Encoding, TheFirstLetterBeyondAsciiMayComeLate) {
  const std::string text = AsciiRows() + "0,1\u00A0234,café,5€/ü,\n1,2,b,ñ,é\n";
  const ReadRows rows = Must(Read(text));
  EXPECT_EQ(rows[2000].reason, "");
  EXPECT_EQ(Must(Read(Latin1(text))), rows);
  EXPECT_EQ(Must(Read(Latin1(text), "latin-1")), rows);
  EXPECT_EQ(Must(Read(Gzip(Latin1(text)))), rows);
}

TEST(Encoding, ADelimiterMayBeBeyondAscii) {
  // In UTF-8, the letter ç ends in the byte of §.
  const std::string text = Cat(kHeader, "1,2,façade,é/ü,\n0,3,b,c,\n");
  for (const char delimiter : {'\xFE', '\xA7'}) {
    for (const char* encoding : {"auto", "latin-1"}) {
      std::string bytes = Latin1(text);
      std::ranges::replace(bytes, ',', delimiter);
      pb::DataConfig data = WrittenData("csv");
      data.set_encoding(encoding);
      data.set_delimiter({delimiter});
      MemoryStorage storage;
      Must(storage.Replace("rows", bytes));
      EXPECT_EQ(Must(StreamRows(storage, "rows", data)), Must(Read(text)));
      EXPECT_EQ(Must(IndexAndReadRows(storage, "rows", data)), Must(Read(text)));
    }
  }
}

TEST(Encoding, APositiveLabelMatchesInEitherEncoding) {
  const std::string text = Cat(kHeader, "sí,2,a,b,\nno,2,a,b,\n");
  for (const std::string& positive : {std::string("sí"), Latin1("sí")}) {
    for (auto [bytes, encoding, delimiter] : {std::tuple{text, "auto", ','},
                                              {Latin1(text), "auto", ','},
                                              {Latin1(text), "latin-1", ','},
                                              {Latin1(text), "latin-1", '\xFE'}}) {
      std::ranges::replace(bytes, ',', delimiter);
      pb::DataConfig data = WrittenData("csv");
      data.set_encoding(encoding);
      data.set_delimiter({delimiter});
      data.add_positive(positive);
      MemoryStorage storage;
      Must(storage.Replace("rows", bytes));
      EXPECT_EQ(Must(StreamRows(storage, "rows", data)),
                Must(Read(Cat(kHeader, "1,2,a,b,\n0,2,a,b,\n"))));
    }
  }
}

TEST(Encoding, Utf16NeedsNoByteOrderMark) {
  const std::string text = Cat(kHeader, "1,2,café,日/😀,\n");
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(Must(Read(Utf16(text, big_endian).substr(2))), Must(Read(text)));
  }
}

TEST(Encoding, AFileThatMixesTwoIsRefusedWithBothLines) {
  const std::string row = "1,2,café,a,\n";
  EXPECT_THAT(Read(AsciiRows() + row + Latin1(row)),
              IsMistake("rows:2003: the file mixes encodings: it has Latin-1 here, and UTF-8 on "
                        "line 2002. Save it all as UTF-8"));
  EXPECT_THAT(Read(kHeader + Latin1(row) + row),
              IsMistake("rows:3: the file mixes encodings: it has UTF-8 here"));
  EXPECT_THAT(Read(Cat(kHeader, "1,2,café,", Latin1("é"), ",\n")), IsMistake("mixes encodings"));
  const std::string slots = "y:1 n:2 id:é tags:b\n";
  EXPECT_THAT(Read(slots + Latin1(slots), "auto", "slots"), IsMistake("rows:2: the file mixes"));
}

TEST(Encoding, AMixedFileIsReadInAGivenOne) {
  const std::string row = "1,2,café,a,\n";
  const std::string mixed = kHeader + row + Latin1(row);
  const ReadRows rows = Must(Read(mixed, "utf-8"));
  EXPECT_EQ(rows[0].reason, "");
  EXPECT_THAT(rows[1].reason, HasSubstr("is not text"));
  const ReadRows bytes = Must(Read(mixed, "bytes"));
  EXPECT_NE(bytes[0].keys, bytes[1].keys);
  EXPECT_EQ(Must(Read(mixed, "")), bytes);
}

TEST(Encoding, JunkThatMakesNoKeyIsNoSecondEncoding) {
  const std::string row = "1,2,café,a,\n";
  const std::string junk = "1,2,b,c,\xE2\x82\n\x89\xFF\n1,\xFF,b,c,\n";
  for (const std::string& rows : {row + junk, junk + row, junk + Latin1(row)}) {
    EXPECT_EQ(std::ranges::count(Must(Read(kHeader + rows)), "", &ReadRow::reason), 2);
  }
}

TEST(Encoding, ALatin1LabelIsNamedInItsMessage) {
  EXPECT_THAT(Must(Read(kHeader + Latin1("sí,2,a,b,\n")))[0].reason, HasSubstr("'sí' is not 0/1"));
}

TEST(Unicode, Latin1HasTheLettersOfWindowsAndKeepsEveryOtherByte) {
  std::string text;
  AppendLatin1("\x1A\x1C\x7F\x80\x81\x8D\x93\x9F\xA0\xFF", text);
  EXPECT_EQ(text, "\x1A\x1C\x7F€\xC2\x81\xC2\x8D“Ÿ\u00A0ÿ");
}

TEST(Unicode, AByteBeyondAsciiIsFoundAnywhere) {
  for (size_t size = 0; size < 100; ++size) {
    EXPECT_TRUE(IsAscii(std::string(size, '\x7F')));
    for (size_t at = 0; at < size; ++at)
      EXPECT_FALSE(IsAscii(std::string(size, 'a').replace(at, 1, "\x80"))) << size << " " << at;
  }
}

TEST(Unicode, OnlyWellFormedUtf8IsUtf8) {
  for (const char* text : {"", "a", "é日😀", "\xEF\xBF\xBD"}) EXPECT_TRUE(IsUtf8(text)) << text;
  for (const char* text : {"\xE9", "a\xC3", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80"})
    EXPECT_FALSE(IsUtf8(text)) << Escape(text);
}

TEST(Unicode, ANamesKeyIgnoresCaseFormAndEncoding) {
  for (const char* name : {"Größe", "GRO\u0308SSE\u00A0",
                           "gr\xF6\xDF"
                           "e"})
    EXPECT_EQ(NameKey(name), "grösse");
}

TEST(Unicode, TheDigitsOfEveryScriptAreRead) {
  for (const char* text : {"４２", "٤٢", "४२", "๔๒", "௪௨"})
    EXPECT_EQ(ParseNumber(text, Decimal::kUnknown).value, 42) << text;
  EXPECT_EQ(ParseNumber("4²", Decimal::kUnknown).kind, Number::kBad);
}

}  // namespace
}  // namespace oarlock
