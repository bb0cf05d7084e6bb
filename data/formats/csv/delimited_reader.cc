#include "data/formats/csv/delimited_reader.h"

#include <algorithm>

namespace oarlock {
namespace {

constexpr std::string_view kQuotingAdvice =
    "; if quotes are plain text here, set data.quoting: false";

// For a record that is bad.
std::string_view AdviceFor(std::string_view record, std::string_view otherwise) {
  return record.find("\\\"") == std::string_view::npos
             ? otherwise
             : "; a quote after a backslash may have ended a cell here, so have the file written "
               "with doubled quotes";
}

}  // namespace

DelimitedReader::DelimitedReader(const Layout& layout)
    : layout_(layout),
      splitter_(layout.dialect),
      unquoted_({.delimiter = layout.dialect.delimiter, .quoting = false}) {}

void DelimitedReader::Copy(const CellSplitter& row, Cells& cells) const {
  cells.Clear();
  const size_t own = layout_.folder_values.empty() ? row.size() : layout_.cells;
  for (size_t i = 0; i < own; ++i) {
    cells.Add(i < row.size() ? row[i] : "");
    cells.EndCell();
  }
  for (const auto& [cell, value] : layout_.folder_values) {
    cells.Add(value);
    cells.EndCell();
  }
}

std::string DelimitedReader::Read(std::string_view record, Cells& cells, RowTest is_row) {
  if (!splitter_.Split(record)) {
    unquoted_.Split(record);
    Copy(unquoted_, cells);
    return Cat("a quoted cell is not closed where the cell ends",
               AdviceFor(record, kQuotingAdvice));
  }
  const bool is_several = IsSeveralRows(record, cells, is_row);
  Copy(splitter_, cells);
  cells.set_had_escapes(splitter_.had_escapes());
  if (is_several) {
    return Cat("quotes join ", std::ranges::count(record, '\n') + 1,
               " lines that each look like a row", kQuotingAdvice);
  }
  if (layout_.Fits(splitter_)) return {};
  return Cat("expected ", layout_.cells, " cells, found ", splitter_.size(), AdviceFor(record, ""));
}

// Two stray quotes, such as inch marks, can be well-formed and yet swallow the rows between them.
bool DelimitedReader::IsSeveralRows(std::string_view record, Cells& cells, RowTest is_row) {
  if (record.find('\n') == std::string_view::npos) return false;
  for (size_t start = 0; start <= record.size();) {
    const std::string_view line = record.substr(start, record.find('\n', start) - start);
    if (!unquoted_.Split(line) || unquoted_.size() != layout_.cells) return false;
    Copy(unquoted_, cells);
    if (!is_row(cells)) return false;
    start += line.size() + 1;
  }
  return true;
}

// In a row with too many cells or too few, only the first and the last are where they belong.
std::optional<std::string_view> DelimitedReader::FindInBadRow(std::string_view record,
                                                              size_t cell) const {
  if (cell == 0) return layout_.dialect.delimiter.FirstCellOf(record);
  if (cell + 1 == layout_.cells) return layout_.dialect.delimiter.LastCellOf(record);
  return std::nullopt;
}

}  // namespace oarlock
