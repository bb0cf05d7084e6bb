// One spelling for each value, whatever wrote it. Keys from version 2 on are made from it, so it is
// part of the stored format: docs/reference/values.md has its definition.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "data/formats/times.h"

namespace oarlock {

// Whether `text` may be one of the words that Respell knows, such as True or NaN.
inline bool MayBeAWord(std::string_view text) {
  if (text.size() < 2 || text.size() > 8) return false;
  const char first = static_cast<char>(text[0] | ' ');
  if (text.size() > 5) return first == 'i';
  return first == 't' || first == 'f' || first == 'n' || first == 'i' || first == '<' ||
         text[0] == '\\';
}

// Whether `text` is surely canonical as it stands: it has no such word, no byte beyond ASCII, and
// none below '0', as spaces, control bytes and the marks in numbers and dates are.
inline bool IsPlainValue(std::string_view text) {
  const auto is_plain_word = [](const char* bytes) {
    constexpr uint64_t kOnes = 0x0101010101010101;
    uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof(word));
    return ((word | (word - kOnes * '0')) & kOnes * 0x80) == 0;
  };
  if (MayBeAWord(text)) return false;
  if (text.size() < sizeof(uint64_t))
    return std::ranges::all_of(text, [](signed char c) { return c >= '0'; });
  for (; text.size() > 2 * sizeof(uint64_t); text.remove_prefix(sizeof(uint64_t))) {
    if (!is_plain_word(text.data())) return false;
  }
  return is_plain_word(text.data()) && is_plain_word(&text[text.size() - sizeof(uint64_t)]);
}

// The spelling of a boolean, a null, a number or a time; or else `text`, which must be trimmed. The
// result may point into `scratch`, of which `text` may not be part.
std::string_view Respell(std::string_view text, DateOrder order, std::string& scratch);

// Whether a spreadsheet has cut the digits of a long whole number, as in 4.10005E+15.
bool IsRoundedId(std::string_view text);

// Follows such a cell in a message.
inline constexpr std::string_view kRoundedId =
    " is an id that a spreadsheet has rounded, so different ids would be one. Export the column "
    "again from its source, as text";

}  // namespace oarlock
