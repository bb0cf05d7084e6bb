// The escape that keeps users' text inert in a spreadsheet and a terminal. Files hold it, so it may
// not change. docs/reference/data.md has its definition.
#pragma once

#include <string>
#include <string_view>

#include "data/formats/escape_mark.h"

namespace oarlock {

// Most texts, and all numbers, come back as they are. Tabs, line feeds and quotes alone do not call
// for the escape, so the caller has to quote those.
std::string EscapeCell(std::string_view text);

// The same where cells cannot be quoted: the result has no tab or line feed.
std::string EscapeUnquotedCell(std::string_view text);

}  // namespace oarlock
