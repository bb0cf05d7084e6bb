#include "data/formats/unicode.h"

#include <utf8proc.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "data/features/keys.h"

namespace oarlock {
namespace {

const utf8proc_uint8_t* Bytes(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

// False if `text` is not UTF-8. It may be part of `out`.
bool Compose(std::string_view text, int more_options, std::string& out) {
  utf8proc_uint8_t* mapped = nullptr;
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | more_options);
  const utf8proc_ssize_t size = utf8proc_map(Bytes(text), std::ssize(text), &mapped, options);
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(mapped, &std::free);
  if (size >= 0) out.assign(reinterpret_cast<const char*>(mapped), size);
  return size >= 0;
}

bool IsWhiteSpace(int32_t code) {
  constexpr int32_t kZeroWidthSpace = 0x200B;
  constexpr int32_t kByteOrderMark = 0xFEFF;
  return (code >= '\t' && code <= '\r') || code == kZeroWidthSpace || code == kByteOrderMark ||
         utf8proc_category(code) == UTF8PROC_CATEGORY_ZS;
}

void TrimWhiteSpace(std::string& text) {
  size_t begin = text.size();
  size_t end = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t at = text.size() - rest.size();
    if (IsWhiteSpace(static_cast<int32_t>(TakeCodePoint(rest)))) continue;
    begin = std::min(begin, at);
    end = text.size() - rest.size();
  }
  text.resize(end);
  text.erase(0, std::min(begin, end));
}

// Ordering a run of combining marks takes time in the square of its length. No word has such a run.
bool HasEndlessMarks(std::string_view text) {
  constexpr int kMostMarks = 64;
  for (int marks = 0; text.size() + marks > kMostMarks;) {
    int32_t code = 0;
    const utf8proc_ssize_t size = utf8proc_iterate(Bytes(text), std::ssize(text), &code);
    if (size <= 0) return false;
    const utf8proc_category_t category = utf8proc_category(code);
    marks = category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC ? marks + 1 : 0;
    if (marks > kMostMarks) return true;
    text.remove_prefix(size);
  }
  return false;
}

}  // namespace

StatusOr<Encoding> EncodingOf(std::string_view setting) {
  if (setting.empty() || setting == "bytes") return Encoding::kBytes;
  if (setting == "auto") return Encoding::kAuto;
  if (setting == "utf-8") return Encoding::kUtf8;
  if (setting == "latin-1") return Encoding::kLatin1;
  return Mistake("data.encoding must be auto, utf-8, latin-1 or bytes, not ", Quote(setting),
                 "; UTF-16 is known by its content");
}

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    int32_t code = 0;
    const utf8proc_ssize_t size = utf8proc_iterate(Bytes(text), std::ssize(text), &code);
    if (size <= 0) return false;
    text.remove_prefix(size);
  }
  return true;
}

void FromLatin1(std::string_view text, std::string& out) {
  // Windows-1252, for the bytes from 0x80. iconv's tables may not be installed where a model is
  // served.
  constexpr std::u16string_view kWindows =
      u"\u20AC\x81\u201A\u0192\u201E\u2026\u2020\u2021\u02C6\u2030\u0160\u2039\u0152\x8D\u017D\x8F"
      u"\x90\u2018\u2019\u201C\u201D\u2022\u2013\u2014\u02DC\u2122\u0161\u203A\u0153\x9D\u017E"
      u"\u0178";
  out.clear();
  for (const char c : text) {
    const size_t byte = static_cast<uint8_t>(c);
    const size_t code =
        byte >= 0x80 && byte - 0x80 < kWindows.size() ? kWindows[byte - 0x80] : byte;
    std::array<utf8proc_uint8_t, 4> bytes{};
    const utf8proc_ssize_t size = utf8proc_encode_char(static_cast<int32_t>(code), bytes.data());
    out.append(bytes.begin(), bytes.begin() + size);
  }
}

bool ToUnicode(std::string_view text, Encoding encoding, std::string& out) {
  if (encoding != Encoding::kLatin1 && HasEndlessMarks(text)) return false;
  if (encoding == Encoding::kLatin1 || !Compose(text, 0, out)) {
    if (encoding == Encoding::kUtf8) return false;
    FromLatin1(text, out);
  }
  TrimWhiteSpace(out);
  return true;
}

char32_t TakeCodePoint(std::string_view& text) {
  int32_t code = 0;
  text.remove_prefix(utf8proc_iterate(Bytes(text), std::ssize(text), &code));
  return code;
}

std::string NameKey(std::string_view name) {
  std::string key;
  if (IsAscii(name) || !ToUnicode(name, Encoding::kAuto, key)) return FoldCase(Trim(name));
  Compose(key, UTF8PROC_CASEFOLD, key);
  return key;
}

}  // namespace oarlock
