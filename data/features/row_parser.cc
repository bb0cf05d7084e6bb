#include "data/features/row_parser.h"

#include <algorithm>

#include "data/results/cell_escape.h"

namespace oarlock {
namespace {

constexpr std::string_view kQuotingAdvice =
    "; if quotes are plain text here, set data.quoting: false";

}  // namespace

RowParser::RowParser(const pb::DataConfig& data, Layout layout)
    : layout_(std::move(layout)), encoder_(data, layout_), splitter_(layout_.dialect) {
  if (layout_.syntax != Syntax::kDelimited && layout_.syntax != Syntax::kParquet)
    named_.emplace(layout_);
}

void RowParser::Append(const Record& record, int32_t file, Batch& batch) {
  std::string reason = Parse(record.text, batch);
  const bool is_bad = !reason.empty();
  encoder_.EndRow({file, record.line}, std::move(reason), batch);
  if (is_bad) batch.bad_rows.back().is_positive = ClassOfBadRow(record.text);
}

std::optional<bool> RowParser::ClassOfBadRow(std::string_view record) {
  const std::optional<size_t> cell = encoder_.class_cell();
  if (!cell) return std::nullopt;
  if (layout_.syntax != Syntax::kDelimited) {
    const bool is_read = cells_.size() == layout_.cells && cells_.count(*cell) == 1;
    return is_read ? encoder_.ClassOf(cells_.value(*cell, 0)) : std::nullopt;
  }
  if (splitter_.Split(record) && layout_.Fits(splitter_)) return encoder_.ClassOf(splitter_[*cell]);
  // In a row with too many cells or too few, only the first and the last are where they belong.
  const char delimiter = layout_.dialect.delimiter;
  if (*cell == 0) return encoder_.ClassOf(record.substr(0, record.find(delimiter)));
  if (*cell + 1 == layout_.cells)
    return encoder_.ClassOf(record.substr(record.rfind(delimiter) + 1));
  return std::nullopt;
}

void RowParser::Append(std::span<const std::string_view> cells, Batch& batch) {
  cells_.Clear();
  for (const std::string_view cell : cells) {
    cells_.Add(cell);
    cells_.EndCell();
  }
  encoder_.EndRow({}, encoder_.Encode(cells_, batch), batch);
}

std::string RowParser::Parse(std::string_view record, Batch& batch) {
  if (layout_.syntax == Syntax::kDelimited) return ParseDelimited(record, batch);
  if (named_) {
    cells_.Clear();
    if (std::string reason = named_->Gather(record, cells_); !reason.empty()) return reason;
  } else if (!packed::Unpack(record, cells_) || cells_.size() != layout_.cells) {
    return "the row does not have the job's columns";
  }
  return encoder_.Encode(cells_, batch);
}

// Two stray quotes, such as inch marks, can be well-formed and yet swallow the rows between them.
bool RowParser::IsSeveralRows(std::string_view record, size_t sparse_features) {
  if (record.find('\n') == std::string_view::npos) return false;
  CellSplitter unquoted({.delimiter = layout_.dialect.delimiter, .quoting = false});
  Batch trial;
  for (size_t start = 0; start <= record.size();) {
    const std::string_view line = record.substr(start, record.find('\n', start) - start);
    if (!unquoted.Split(line) || unquoted.size() != layout_.cells) return false;
    trial.Clear(sparse_features);
    if (!encoder_.Encode(unquoted, trial).empty()) return false;
    start += line.size() + 1;
  }
  return true;
}

std::string RowParser::ParseDelimited(std::string_view record, Batch& batch) {
  if (!splitter_.Split(record))
    return Cat("a quoted cell is not closed where the cell ends", kQuotingAdvice);
  if (!splitter_.plain() && IsSeveralRows(record, batch.sparse.size())) {
    return Cat("quotes join ", std::ranges::count(record, '\n') + 1,
               " lines that each look like a row", kQuotingAdvice);
  }
  if (!layout_.Fits(splitter_)) {
    return Cat("expected ", layout_.cells, " cells, found ", splitter_.size());
  }
  if (splitter_.plain() || record.find(kEscapeMark) == std::string_view::npos)
    return encoder_.Encode(splitter_, batch);
  encoder_.TakeControls(true);
  std::string reason = encoder_.Encode(splitter_, batch);
  encoder_.TakeControls(false);
  return reason;
}

}  // namespace oarlock
