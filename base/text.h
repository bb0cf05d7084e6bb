// Text for people: building messages, and comparing and quoting names.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <absl/strings/str_cat.h>

namespace oarlock {

// Some builds of Abseil have a string_view of their own.
inline absl::string_view AbslView(std::string_view text) { return {text.data(), text.size()}; }

namespace internal {
template <typename T>
decltype(auto) CatPart(const T& part) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    return AbslView(part);
  } else {
    return part;
  }
}
}  // namespace internal

template <typename... Parts>
std::string Cat(const Parts&... parts) {
  return absl::StrCat(internal::CatPart(parts)...);
}

// Lowers A-Z and nothing else, so the result does not depend on locale or Unicode version.
std::string FoldCase(std::string_view text);

// `text` with backslashes, control bytes and invalid UTF-8 escaped.
std::string Escape(std::string_view text);

// `text` escaped, cut to a readable length and put in single quotes.
std::string Quote(std::string_view text);

// The candidate with the least edit distance to `name`; empty if there are none.
std::string Nearest(std::string_view name, std::span<const std::string> candidates);

// "1,234,567".
std::string WithCommas(int64_t number);

// "1 row", "2,000 rows".
std::string Count(int64_t number, std::string_view noun);

}  // namespace oarlock
