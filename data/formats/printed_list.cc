#include "data/formats/printed_list.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "data/formats/cell_text.h"
#include "data/formats/cells.h"
#include "data/formats/limits.h"
#include "data/formats/numbers.h"

namespace oarlock {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr const char* kSpaces = " \t\r\n";

char CloserOf(char open) { return open == '[' ? ']' : open == '{' ? '}' : ')'; }

bool AreNumbers(std::string_view words) {
  const auto is_number = [](absl::string_view word) {
    return word == "..." ||
           ParseNumber({word.data(), word.size()}, Decimal::kPoint).kind != Number::kBad;
  };
  const auto each = absl::StrSplit(AbslView(words), absl::ByAnyChar(kSpaces), absl::SkipEmpty());
  return std::all_of(each.begin(), each.end(), is_number);
}

// Signs that end a word are the padding of Base64.
bool StartsAValue(std::string_view text) {
  return text.size() > 1 && text[0] == '=' && text.find_first_of("=,}", 1) != 1;
}

// NumPy prints a whole float as "25.".
std::string_view WithoutLastPoint(std::string_view word) {
  const bool is_whole = word.size() > 1 && word.find_first_not_of("-0123456789") == word.size() - 1;
  return is_whole && word.back() == '.' ? word.substr(0, word.size() - 1) : word;
}

// `quoted` has its quotes. JSON and Python differ in their escapes.
bool AppendUnescaped(std::string_view quoted, std::string& out) {
  const std::string_view inside = quoted.substr(1, quoted.size() - 2);
  if (inside.find('\\') == kNone) {
    out += inside;
    return true;
  }
  if (const auto json = nlohmann::json::parse(quoted, nullptr, false); json.is_string()) {
    out += json.get_ref<const std::string&>();
    return true;
  }
  std::string text;
  if (!absl::CUnescape(AbslView(inside), &text)) return false;
  out += text;
  return true;
}

}  // namespace

std::string_view Unbracketed(std::string_view text) {
  const bool is_bracketed = PrintedList::MayBe(text) && text.back() == CloserOf(text[0]);
  return is_bracketed ? Trim(text.substr(1, text.size() - 2)) : text;
}

PrintedList::Result PrintedList::Parse(std::string_view text, bool spaces_part_words) {
  texts_.clear();
  ends_.clear();
  items_.clear();
  is_cut_ = false;
  // These are the special words of a vocabulary.
  if (!MayBe(text) || IsOneOf(text, {"[unk]", "[pad]", "[mask]", "[cls]", "[sep]"}))
    return Result::kNoList;
  const char close = CloserOf(text[0]);
  const std::string_view inside = text.substr(1, text.size() - 2);
  const bool has_commas = inside.find(',') != kNone;
  // Words in parentheses are a remark. Python ends a tuple of one value with a comma.
  if (text.back() != close || (close == ')' && !has_commas && !inside.empty()))
    return Result::kNoList;
  parts_at_spaces_ = !has_commas && (spaces_part_words || AreNumbers(inside));
  rest_ = text.substr(1);
  const bool is_vector = close == ')' && inside.find(",[") != kNone;
  if (!(is_vector ? TakeSparseVector() : TakeItems(close)) || !rest_.empty())
    return Result::kNoList;
  size_t begin = 0;
  for (const size_t end : ends_)
    items_.push_back(std::string_view(texts_).substr(0, end).substr(std::exchange(begin, end)));
  return is_cut_ ? Result::kCut : Result::kList;
}

bool PrintedList::Take(std::string_view mark) {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(kSpaces), rest_.size()));
  if (!rest_.starts_with(mark)) return false;
  rest_.remove_prefix(mark.size());
  return true;
}

bool PrintedList::TakeItems(char close) {
  while (!Take({&close, 1})) {
    const size_t left = rest_.size();
    if (!TakeItem(close)) return false;
    Take(",");
    if (rest_.size() == left) return false;
  }
  return true;
}

// A value, or an entry of a map: "key: value", "key -> value", "key=value", or a pair.
bool PrintedList::TakeItem(char close) {
  const size_t begin = texts_.size();
  if (const char end = Take("(") ? ')' : Take("[") ? ']' : '\0'; end != '\0') {
    if (!TakeValue(end, /*is_key=*/false) || !Take(",")) return false;
    texts_ += kMapMark;
    if (!TakeValue(end, /*is_key=*/false) || !Take({&end, 1})) return false;
  } else {
    if (!TakeValue(close, /*is_key=*/close == '}')) return false;
    if (close == '}' && (Take(":") || Take("->") || Take("="))) {
      texts_ += kMapMark;
      if (!TakeValue(close, /*is_key=*/false)) return false;
    }
  }
  // The caller refuses so many, and needs no more of them.
  if (texts_.size() > begin && ends_.size() <= kMostValues) ends_.push_back(texts_.size());
  return true;
}

bool PrintedList::TakeValue(char close, bool is_key) {
  // NumPy 2 prints np.int64(3) in a Python list.
  Take("");
  const size_t name_end = rest_.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._");
  const bool is_wrapped = rest_.starts_with("np.") && name_end != kNone && rest_[name_end] == '(';
  if (is_wrapped) {
    rest_.remove_prefix(name_end + 1);
    close = ')';
  }
  if (rest_.starts_with('"') || rest_.starts_with('\''))
    return TakeQuoted() && (!is_wrapped || Take(")"));
  size_t end = 0;
  for (; end < rest_.size() && rest_[end] != close && rest_[end] != ','; ++end) {
    const std::string_view next = rest_.substr(end);
    if (is_key && (next.starts_with(": ") || next.starts_with(" -> ") || StartsAValue(next))) break;
    if (parts_at_spaces_ && absl::ascii_isspace(next[0])) break;
  }
  const std::string_view word = Trim(rest_.substr(0, end));
  if (end == rest_.size() || word.starts_with('[') || word.starts_with('{')) return false;
  rest_.remove_prefix(end);
  is_cut_ |= word == "...";
  if (word != "None" && word != "null" && word != "NULL") texts_ += WithoutLastPoint(word);
  return !is_wrapped || Take(")");
}

bool PrintedList::TakeQuoted() {
  size_t end = 1;
  while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2 : 1;
  if (end >= rest_.size() || !AppendUnescaped(rest_.substr(0, end + 1), texts_)) return false;
  rest_.remove_prefix(end + 1);
  return true;
}

// "(40,[1,3],[0.5,0.25])" is a size, the indices and their values.
bool PrintedList::TakeSparseVector() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of("0123456789"), rest_.size()));
  if (!Take(",[") || !TakeItems(']')) return false;
  const size_t count = ends_.size();
  if (!Take(",[") || !TakeItems(']') || !Take(")") || ends_.size() != 2 * count) return false;
  const std::string both = std::exchange(texts_, {});
  const std::vector<size_t> ends = std::exchange(ends_, {});
  const auto item = [&](size_t i) {
    return std::string_view(both).substr(0, ends[i]).substr(i == 0 ? 0 : ends[i - 1]);
  };
  for (size_t i = 0; i < count; ++i) {
    texts_.append(item(i)).append(1, kMapMark).append(item(count + i));
    ends_.push_back(texts_.size());
  }
  return true;
}

}  // namespace oarlock
