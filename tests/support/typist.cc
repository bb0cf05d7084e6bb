#include "tests/support/typist.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "base/text.h"
#include "tests/support/saving.h"

namespace oarlock {

Typist::Typist(Random& random, bool plain)
    : random_(random),
      plain_(plain),
      line_end_(Pick({"\n", "\r\n", "\r"})),
      ends_last_line_(!OneIn(3)),
      labels_(absl::StrSplit(
          Pick({"0 1", "-1 1", "-1 +1", "0.0 1.0", "False True", "no YES", "f t", "N Y"}), ' ')) {
  if (plain) return;
  saved_ = static_cast<Saved>(random.Below(6));
  decimal_ = Pick({".", ","});
  thousands_ = Pick({"", "", " ", "'", decimal_ == "." ? "," : "."});
}

std::string Typist::RandomWord(const std::string& marks) {
  if (OneIn(3)) return Cat(random_.Below(1000));
  // An x on both sides of a mark keeps it from the ends, where white space is dropped.
  std::string word;
  for (uint64_t left = 1 + random_.Below(4); left > 0; --left) {
    if (!marks.empty() && OneIn(3)) {
      word += {'x', marks[random_.Below(marks.size())], 'x'};
    } else if (saved_ != Saved::kLatin1 && OneIn(12)) {
      word += Pick({"日", "😀"});
    } else {
      word += Pick({"a", "B", "007", "e1", "_", "é", "ü", "5€"});
    }
  }
  return word;
}

Cents Typist::RandomCents() {
  if (OneIn(6)) return std::nullopt;
  const auto size = static_cast<int64_t>(random_.Below(OneIn(2) ? 100 : 1'000'000));
  return size * (OneIn(2) ? 100 : 1) * (OneIn(4) ? -1 : 1);
}

std::string Typist::Word(const std::string& word) {
  const bool is_whole = !word.empty() && word.find_first_not_of("0123456789") == std::string::npos;
  return is_whole ? word + Pick({"", "", ".0", ".00"}) : word;
}

std::string Typist::Number(Cents cents) {
  if (!cents) {
    return Pick({"", "NA", "N/A", "#N/A", "<NA>", "NaN", "null", "None", "\\N", "?", "-"});
  }
  const bool is_unicode = !plain_ && saved_ != Saved::kLatin1;
  const int64_t size = std::abs(*cents);
  std::string text = Cat(size / 100);
  if (text.size() > 3) text.insert(text.size() - 3, thousands_);
  if (size % 100 != 0 || OneIn(4)) text += Cat(decimal_, absl::Dec(size % 100, absl::kZeroPad2));
  if (is_unicode && OneIn(8)) text = absl::StrReplaceAll(text, {{"3", "３"}, {"7", "٧"}});
  if (*cents >= 0) return text;
  return (is_unicode && OneIn(2) ? "\u2212" : "-") + text;
}

std::string Typist::Save(std::string text) const {
  if (!ends_last_line_ && !text.empty()) text.pop_back();
  text = absl::StrReplaceAll(text, {{"\n", line_end_}});
  switch (saved_) {
    case Saved::kUtf8:
      break;
    case Saved::kMarked:
      return "\xEF\xBB\xBF" + text;
    case Saved::kDecomposed:
      return absl::StrReplaceAll(text, {{"é", "e\u0301"}, {"ü", "u\u0308"}});
    case Saved::kUtf16Little:
    case Saved::kUtf16Big:
      return Utf16(text, saved_ == Saved::kUtf16Big);
    case Saved::kLatin1:
      return Latin1(text);
  }
  return text;
}

}  // namespace oarlock
