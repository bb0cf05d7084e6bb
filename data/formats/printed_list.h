// Lists and maps in one text, as Python, NumPy, JSON, Spark and PostgreSQL print them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock {

// What is inside the brackets, braces or parentheses around `text`, trimmed; or else `text`.
std::string_view Unbracketed(std::string_view text);

// It keeps its memory from text to text. Not thread-safe.
class PrintedList {
 public:
  enum class Result : uint8_t {
    kNoList,
    kList,
    kCut  // NumPy has left out the middle.
  };

  // Whether Parse has anything to look at. `text` must be trimmed.
  static bool MayBe(std::string_view text) {
    return text.size() > 1 && (text[0] == '[' || text[0] == '{' || text[0] == '(');
  }

  // Commas part the values. In a list with none, white space parts numbers and quoted values, and
  // with `spaces_part_words`, any others too.
  Result Parse(std::string_view text, bool spaces_part_words = false);

  // Of the last list, less its nulls. An entry of a map, or of Spark's sparse vector, is its key,
  // kMapMark and its value. They last until the next call.
  std::span<const std::string_view> items() const { return items_; }

 private:
  bool TakeItems(char close);
  bool TakeItem(char close);
  bool TakeValue(char close, bool is_key);
  bool TakeQuoted();
  bool TakeSparseVector();
  bool Take(std::string_view mark);

  std::string_view rest_;
  bool parts_at_spaces_ = false;
  bool is_cut_ = false;
  std::string texts_;
  std::vector<size_t> ends_;  // Of the items in `texts_`.
  std::vector<std::string_view> items_;
};

}  // namespace oarlock
