// The escape that keeps users' text inert in a spreadsheet and a terminal. Files hold it, so it may
// not change. docs/data.md has its definition.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace oarlock {

// It starts every escaped cell. It has the program's name so that no other file's cell is taken for
// one, and a point so that a row that has it is not plain to CellSplitter.
inline constexpr std::string_view kEscapeMark = "\\oarlock.";

// Most texts, and all numbers, come back as they are. Tabs, line feeds and quotes alone do not call
// for the escape, so the caller has to quote those.
std::string EscapeCell(std::string_view text);

// The same where cells cannot be quoted: the result has no tab or line feed.
std::string EscapeUnquotedCell(std::string_view text);

// The text that `cell` stands for. None unless it is in the very form that the escape gives.
std::optional<std::string> UnescapeCell(std::string_view cell);

}  // namespace oarlock
