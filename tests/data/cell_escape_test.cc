#include "data/results/cell_escape.h"

#include "base/printable.h"
#include "base/random.h"
#include "data/formats/records.h"
#include "tests/support/check.h"

namespace oarlock {
namespace {

TEST(CellEscape, NumbersAndOrdinaryTextStayAsTheyAre) {
  for (const char* text : {"", "-5", "+1.5e-3", "-1,5", "-1 000", "-inf", "-", "a=b", "'=1+1",
                           "C:\\x41\\new", "a\tb\nc", "é ✓", "می\u200Cروم"}) {
    EXPECT_EQ(EscapeCell(text), text);
    EXPECT_EQ(UnescapeCell(text), std::nullopt);
  }
}

TEST(CellEscape, MatchesTheDocumentedForm) {
  for (const auto& [text, cell] : {std::pair{"=1+1", R"(\oarlock.=1+1)"},
                                   {"-1+1", R"(\oarlock.-1+1)"},
                                   {" \t@a\\\"", R"(\oarlock. \x09@a\\\x22)"},
                                   {"\uFF1D1", "\\oarlock.\uFF1D1"},
                                   {"a\x1B[0m\r", R"(\oarlock.a\x1b[0m\x0d)"},
                                   {"\xC2\x9B\xFF", R"(\oarlock.\xc2\x9b\xff)"}}) {
    EXPECT_EQ(EscapeCell(text), cell);
  }
  EXPECT_EQ(EscapeUnquotedCell("a\nb"), R"(\oarlock.a\x0ab)");
  for (const char* cell : {R"(\oarlock.\x41)", R"(\oarlock.a\b)", R"(\oarlock.\x1)"})
    EXPECT_EQ(UnescapeCell(cell), std::nullopt);
}

TEST(CellEscape, AnyTextIsInertAndComesBackThroughTheReader) {
  const std::vector<std::string> pieces = {"=", "-",  "1",    "a",    "\\",   "x1b",        " ",
                                           ",", "\t", "\x1B", "\xC2", "\x9B", "\\oarlock.", "\n"};
  Random random({1});
  CellSplitter splitter({.delimiter = '\t'});
  for (int round = 0; round < 5000; ++round) {
    std::vector<std::string> texts(3);
    std::string record;
    for (std::string& text : texts) {
      for (uint64_t n = random.Below(5); n > 0; --n) text += pieces[random.Below(pieces.size())];
      const std::string cell = EscapeUnquotedCell(text);
      ASSERT_EQ(Printable(cell), cell);
      ASSERT_FALSE(cell.starts_with('='));
      record += round % 2 == 0 ? cell + "\t" : Cat("\"", EscapeCell(text), "\"\t");
    }
    ASSERT_TRUE(splitter.Split(record));
    ASSERT_EQ(splitter.size(), texts.size() + 1);
    for (size_t i = 0; i < texts.size(); ++i) ASSERT_EQ(splitter[i], texts[i]) << Escape(record);
  }
}

TEST(Printable, LeavesEscapedTextAndLinesAlone) {
  EXPECT_EQ(Printable("a\\x0a\\\\\n\té\x1B\r"), "a\\x0a\\\\\n\té\\x1b\\x0d");
}

}  // namespace
}  // namespace oarlock
