// The text of a typed number: what a file of delimited text would hold for it.
#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace oarlock {

using NumberBuffer = std::array<char, 32>;

// An integer is its digits, and so is a whole float below 10^16. Any other float is the shortest
// text that gives it back in its own type, laid out as Python does. NaN is empty.
template <typename Number>
std::string_view NumberText(Number number, NumberBuffer& buffer) {
  char* const begin = buffer.data();
  char* const limit = begin + buffer.size();
  if constexpr (std::is_integral_v<Number>) {
    return {begin, std::to_chars(begin, limit, number).ptr};
  } else {
    if (std::isnan(number)) return {};
    const Number size = std::abs(number);
    const bool is_moderate = size < static_cast<Number>(1e16);
    if (is_moderate && number == std::trunc(number)) {
      return NumberText(static_cast<int64_t>(number), buffer);
    }
    const auto format = is_moderate && size >= static_cast<Number>(1e-4)
                            ? std::chars_format::fixed
                            : std::chars_format::scientific;
    return {begin, std::to_chars(begin, limit, number, format).ptr};
  }
}

}  // namespace oarlock
