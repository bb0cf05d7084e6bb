// The form of a cell's text that keys are made from. Stored keys depend on it.
#pragma once

#include <string_view>

namespace oarlock {

inline std::string_view Trim(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

// Trims, and turns "260.0" into "260": tools that read a column with gaps as floats write it so.
inline std::string_view CanonicalText(std::string_view text) {
  text = Trim(text);
  const size_t point = text.find_last_not_of('0');
  if (point == std::string_view::npos || text[point] != '.' || point + 1 == text.size())
    return text;
  const size_t first_digit = text[0] == '-' ? 1 : 0;
  const bool whole =
      point > first_digit && text.find_first_not_of("0123456789", first_digit) == point;
  return whole ? text.substr(0, point) : text;
}

}  // namespace oarlock
