// Numbers and labels, as people and spreadsheets write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace oarlock {

// The decimal mark of a file. Where it is unknown, a point is one, and so is a comma that cannot
// stand between thousands.
enum class Decimal : uint8_t { kUnknown, kPoint, kComma };

struct Number {
  enum Kind : uint8_t {
    kFinite,
    kMissing,    // Empty, NA, null and the like.
    kAmbiguous,  // 1,234 where the decimal mark is unknown.
    kBad
  };
  Kind kind = kBad;
  double value = 0;
};

// Follows such a cell in a message.
inline constexpr std::string_view kAmbiguousNumber =
    " may have a decimal comma, or one between thousands; set data.decimal to \",\" or \".\"";

// Also takes marks between thousands, a Unicode minus and digits, and true and false.
Number ParseNumber(std::string_view cell, Decimal decimal);

// The decimal mark with which alone `cell` is a number, if there is such a one.
Decimal DecimalShownBy(std::string_view cell);

// 0/1, -1/1, true/false, yes/no, t/f or y/n. `cell` is in its canonical form.
std::optional<bool> ParseLabel(std::string_view cell);

}  // namespace oarlock
