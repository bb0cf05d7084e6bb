// Text beyond ASCII, through ICU. The same word must make the same key, however its file was saved.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/status.h"

namespace oarlock {

enum class Encoding : uint8_t {
  kBytes,  // Text is taken as it is.
  kAuto,   // One of the two below, which DetectEncoding tells apart.
  kUtf8,
  kLatin1  // Windows-1252, which adds letters to Latin-1.
};

// Of a value of data.encoding, where none means `bytes`. An unknown one is a Mistake.
StatusOr<Encoding> EncodingOf(std::string_view setting);

// Every row of a text file passes through it, so it takes whole blocks, of which the last overlaps.
inline bool IsAscii(std::string_view text) {
  using Block = uint64_t __attribute__((vector_size(16)));
  if (text.size() < sizeof(Block))
    return std::ranges::all_of(text, [](signed char c) { return c >= 0; });
  const auto load = [&](size_t at) {
    Block block;
    std::memcpy(&block, text.data() + at, sizeof(block));
    return block;
  };
  const size_t last = text.size() - sizeof(Block);
  Block all = load(last);
#pragma GCC unroll 4
  for (size_t at = 0; at < last; at += sizeof(Block)) all |= load(at);
  return ((all[0] | all[1]) & 0x8080808080808080) == 0;
}

bool IsUtf8(std::string_view text);

inline Encoding DetectEncoding(std::string_view text) {
  return IsUtf8(text) ? Encoding::kUtf8 : Encoding::kLatin1;
}

// Appends `text` to `out` in UTF-8, which takes at most kMostUtf8PerLatin1 bytes for each of its
// own.
void AppendLatin1(std::string_view text, std::string& out);
inline constexpr size_t kMostUtf8PerLatin1 = 3;

// For bytes that no file's encoding covers, such as a name or a value of a binary format.
std::string AsUtf8(std::string_view bytes);

// Gives `text` as UTF-8 in normal form C, less white space at both ends. False if it is not in
// `encoding`, which may not be kBytes. `text` may not be part of `out`.
bool ToUnicode(std::string_view text, Encoding encoding, std::string& out);

// `text` must be UTF-8, and not empty.
char32_t TakeCodePoint(std::string_view& text);

// Two spellings of a column's name have the same key if they differ only in case, encoding or
// white space at the ends.
std::string NameKey(std::string_view name);

}  // namespace oarlock
