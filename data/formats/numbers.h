// Numbers, as people and spreadsheets write them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace oarlock {

// The decimal mark of a file. Where it is unknown, a point is one, and so is a comma that cannot
// stand between thousands.
//
// kEither is for a file whose mark is not its job's. It leaves both 1,234 and 1.234 unread.
enum class Decimal : uint8_t { kUnknown, kPoint, kComma, kEither };

struct Number {
  enum Kind : uint8_t {
    kFinite,
    kInfinite,
    kMissing,    // Empty, NA, null and the like.
    kAmbiguous,  // 1,234 where the decimal mark is unknown.
    kBad
  };
  Kind kind = kBad;
  double value = 0;
};

// Follows such a cell in a message.
inline constexpr std::string_view kAmbiguousNumber =
    " may have a decimal mark, or one between thousands. A job reads such a number by its "
    "data.decimal, \",\" or \".\", and only in files that have that mark";

// Also takes marks between thousands, a Unicode minus and digits, a currency or percent sign, and
// true and false.
Number ParseNumber(std::string_view cell, Decimal decimal);

// The decimal mark with which alone `cell` is a number, if there is such a one.
Decimal DecimalShownBy(std::string_view cell);

// Whether `cell` is one of `words`, in any case of A to Z.
bool IsOneOf(std::string_view cell, std::initializer_list<std::string_view> words);

}  // namespace oarlock
