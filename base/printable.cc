#include "base/printable.h"

#include <algorithm>

#include <absl/strings/str_replace.h>

#include "base/text.h"

namespace oarlock {

std::string Printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }))
    return std::string(text);
  return absl::StrReplaceAll(Escape(text), {{R"(\\)", "\\"},
                                            {R"(\x09)", "\t"},
                                            {R"(\x0a)", "\n"},
                                            {R"(\xe2\x80\x8c)", "\u200C"},
                                            {R"(\xe2\x80\x8d)", "\u200D"},
                                            {R"(\xe2\x80\xaf)", "\u202F"}});
}

}  // namespace oarlock
