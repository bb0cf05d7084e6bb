// The escaped form of a cell, which results are written in and delimited text is read from. Files
// hold it, so it may not change.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace oarlock {

// It starts every escaped cell. It has the program's name so that no other file's cell is taken for
// one, and a point so that a row that has it is not plain to CellSplitter.
inline constexpr std::string_view kEscapeMark = "\\oarlock.";

// `text` in the escaped form. That has no quote, tab or line feed, so `cut` can take it from a
// file.
std::string MarkedCell(std::string_view text);

// The text that `cell` stands for. None unless it is in the very form that MarkedCell gives.
std::optional<std::string> UnescapeCell(std::string_view cell);

}  // namespace oarlock
