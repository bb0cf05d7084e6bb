#include "base/text.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include <absl/strings/ascii.h>

namespace oarlock {
namespace {

// The length of the multi-byte UTF-8 sequence that starts `text`, or 0.
size_t SequenceLength(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(text[i]); };
  const unsigned lead = byte(0);
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t length = 2 + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0);
  if (text.size() < length) return 0;
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  const bool overlong = (lead == 0xE0 && byte(1) < 0xA0) || (lead == 0xF0 && byte(1) < 0x90);
  const bool unassignable = (lead == 0xED && byte(1) >= 0xA0) || (lead == 0xF4 && byte(1) >= 0x90);
  return overlong || unassignable ? 0 : length;
}

// Beyond ASCII, some characters steer a terminal, end a line, or turn the direction of writing.
bool IsUnicodeControl(std::string_view sequence) {
  const auto is_in = [&](std::string_view first, std::string_view last) {
    return sequence >= first && sequence <= last;
  };
  return is_in("\xC2\x80", "\xC2\x9F") || is_in("\xE2\x80\x8B", "\xE2\x80\x8F") ||
         is_in("\xE2\x80\xA8", "\xE2\x80\xAF") || is_in("\xE2\x81\xA0", "\xE2\x81\xAF");
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string FoldCase(std::string_view text) { return absl::AsciiStrToLower(AbslView(text)); }

std::string Escape(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    size_t length = byte >= 0x20 && byte < 0x7F ? 1 : SequenceLength(text);
    if (length > 1 && IsUnicodeControl(text.substr(0, length))) length = 0;
    if (byte == '\\') {
      escaped += "\\\\";
    } else if (length > 0) {
      escaped += text.substr(0, length);
    } else {
      escaped += Cat("\\x", absl::Hex(byte, absl::kZeroPad2));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return escaped;
}

std::string Quote(std::string_view text) {
  constexpr size_t kMostBytes = 60;
  return Cat("'", Escape(text.substr(0, kMostBytes)), text.size() > kMostBytes ? "...'" : "'");
}

std::string Nearest(std::string_view name, std::span<const std::string> candidates) {
  const auto nearest = std::ranges::min_element(
      candidates, {}, [&](const std::string& candidate) { return EditDistance(name, candidate); });
  return nearest == candidates.end() ? "" : *nearest;
}

std::string WithCommas(int64_t number) {
  std::string text = std::to_string(number);
  const size_t sign = number < 0 ? 1 : 0;
  for (size_t end = text.size(); end > sign + 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string Count(int64_t number, std::string_view noun) {
  return Cat(WithCommas(number), " ", noun, number == 1 ? "" : "s");
}

}  // namespace oarlock
