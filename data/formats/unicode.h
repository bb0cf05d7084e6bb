// Text beyond ASCII. The same word must make the same key, however its file was saved.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"

namespace oarlock {

enum class Encoding : uint8_t {
  kBytes,  // Text is taken as it is.
  kAuto,   // A value that is not UTF-8 is Latin-1.
  kUtf8,
  kLatin1  // With the letters that Windows adds.
};

// Of a value of data.encoding. An unknown one is a Mistake.
StatusOr<Encoding> EncodingOf(std::string_view setting);

inline bool IsAscii(std::string_view text) {
  uint8_t all = 0;
  for (const char c : text) all |= static_cast<uint8_t>(c);
  return all < 0x80;
}

bool IsUtf8(std::string_view text);
// To UTF-8, letter by letter.
void FromLatin1(std::string_view text, std::string& out);

// Gives `text` as UTF-8 in normal form C, less white space at both ends. False if it is not in
// `encoding`, which may not be kBytes.
bool ToUnicode(std::string_view text, Encoding encoding, std::string& out);

// `text` must be UTF-8, and not empty.
char32_t TakeCodePoint(std::string_view& text);

// Two spellings of a column's name have the same key if they differ only in case, encoding or
// white space at the ends.
std::string NameKey(std::string_view name);

}  // namespace oarlock
