#include "data/formats/unicode.h"

#include <unicode/bytestream.h>
#include <unicode/casemap.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/ucnv.h>
#include <unicode/ustring.h>
#include <unicode/utf8.h>

#include <algorithm>

#include "data/formats/cell_text.h"

namespace oarlock {
namespace {

int32_t Length(std::string_view text) { return static_cast<int32_t>(text.size()); }

// `text` must be UTF-8.
void Compose(std::string_view text, std::string& out) {
  UErrorCode error = U_ZERO_ERROR;
  out.clear();
  icu::StringByteSink sink(&out);
  icu::Normalizer2::getNFCInstance(error)->normalizeUTF8(0, text, sink, nullptr, error);
  OARLOCK_CHECK(U_SUCCESS(error));
}

bool IsWhiteSpace(char32_t code) {
  constexpr char32_t kZeroWidthSpace = 0x200B;
  constexpr char32_t kByteOrderMark = 0xFEFF;
  return (code >= '\t' && code <= '\r') || code == kZeroWidthSpace || code == kByteOrderMark ||
         u_charType(static_cast<UChar32>(code)) == U_SPACE_SEPARATOR;
}

void TrimWhiteSpace(std::string& text) {
  size_t begin = text.size();
  size_t end = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t at = text.size() - rest.size();
    if (IsWhiteSpace(TakeCodePoint(rest))) continue;
    begin = std::min(begin, at);
    end = text.size() - rest.size();
  }
  text.resize(end);
  text.erase(0, std::min(begin, end));
}

// Ordering a run of combining marks takes time in the square of its length. No word has such a run.
bool HasEndlessMarks(std::string_view text) {
  constexpr size_t kMostMarks = 64;
  for (size_t marks = 0; text.size() + marks > kMostMarks;) {
    const int8_t type = u_charType(static_cast<UChar32>(TakeCodePoint(text)));
    marks = type == U_NON_SPACING_MARK || type == U_COMBINING_SPACING_MARK ? marks + 1 : 0;
    if (marks > kMostMarks) return true;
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
  UErrorCode error = U_ZERO_ERROR;
  u_strFromUTF8(nullptr, 0, nullptr, text.data(), static_cast<int32_t>(text.size()), &error);
  return error != U_INVALID_CHAR_FOUND;
}

void AppendLatin1(std::string_view text, std::string& out) {
  UErrorCode error = U_ZERO_ERROR;
  thread_local const icu::LocalUConverterPointer converter(ucnv_open("windows-1252", &error));
  const size_t before = out.size();
  const size_t room = kMostUtf8PerLatin1 * text.size();
  out.resize(before + room);
  const int32_t size = ucnv_toAlgorithmic(UCNV_UTF8, converter.getAlias(), out.data() + before,
                                          static_cast<int32_t>(room), text.data(),
                                          static_cast<int32_t>(text.size()), &error);
  OARLOCK_CHECK(text.empty() || U_SUCCESS(error));
  out.resize(before + size);
}

std::string AsUtf8(std::string_view bytes) {
  if (DetectEncoding(bytes) == Encoding::kUtf8) return std::string(bytes);
  std::string text;
  AppendLatin1(bytes, text);
  return text;
}

bool ToUnicode(std::string_view text, Encoding encoding, std::string& out) {
  if (encoding == Encoding::kLatin1 || DetectEncoding(text) == Encoding::kLatin1) {
    if (encoding == Encoding::kUtf8) return false;
    out.clear();
    AppendLatin1(text, out);
  } else {
    if (HasEndlessMarks(text)) return false;
    Compose(text, out);
  }
  TrimWhiteSpace(out);
  return true;
}

char32_t TakeCodePoint(std::string_view& text) {
  const auto* const bytes = reinterpret_cast<const uint8_t*>(text.data());
  const int32_t length = Length(text);
  int32_t taken = 0;
  UChar32 code = 0;
  U8_NEXT_OR_FFFD(bytes, taken, length, code);  // NOLINT(bugprone-*): the macro is ICU's.
  text.remove_prefix(taken);
  return code;
}

std::string NameKey(std::string_view name) {
  std::string key;
  if (IsAscii(name) || !ToUnicode(name, Encoding::kAuto, key)) return FoldCase(Trim(name));
  std::string folded;
  icu::StringByteSink sink(&folded);
  UErrorCode error = U_ZERO_ERROR;
  icu::CaseMap::utf8Fold(U_FOLD_CASE_DEFAULT, key, sink, nullptr, error);
  Compose(folded, key);
  return key;
}

}  // namespace oarlock
