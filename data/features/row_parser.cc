#include "data/features/row_parser.h"

#include <algorithm>
#include <utility>

namespace oarlock {

RowParser::RowParser(const pb::DataConfig& data, Layout layout, const SideTables& tables)
    : layout_(std::move(layout)),
      encoder_(data, layout_, tables),
      reader_(layout_.format->NewCellReader(layout_)),
      splitter_(reader_->splitter()) {}

void RowParser::Append(const Record& record, int32_t file, Batch& batch) {
  std::string reason = Parse(record.text, batch);
  const bool is_bad = !reason.empty();
  encoder_.EndRow({file, record.line}, std::move(reason), batch);
  if (is_bad) batch.bad_rows.back().is_positive = ClassOfBadRow(record.text);
}

void RowParser::Append(std::span<const Record> records, int32_t file, Batch& batch) {
  if (!std::exchange(knows_plain_, true) && splitter_ != nullptr &&
      layout_.dialect.delimiter.size() == 1) {
    if (std::optional<PlainColumns> columns = encoder_.plain_columns())
      plain_.emplace(*std::move(columns), layout_);
  }
  while (!records.empty()) {
    if (plain_ && rows_to_rest_ == 0) {
      constexpr size_t kLeastWorthwhileRows = 8;
      constexpr size_t kMostRestRows = 1024;
      const size_t taken = plain_->Append(records, file, batch);
      records = records.subspan(taken);
      if (taken >= kLeastWorthwhileRows) last_rest_rows_ = 0;
      if (records.empty()) return;
      rows_to_rest_ = last_rest_rows_ = std::min(2 * last_rest_rows_ + 1, kMostRestRows);
    }
    Append(records.front(), file, batch);
    records = records.subspan(1);
    if (rows_to_rest_ > 0) --rows_to_rest_;
  }
}

std::string RowParser::Parse(std::string_view record, Batch& batch) {
  if (splitter_ != nullptr && splitter_->Split(record) && splitter_->is_ordinary() &&
      layout_.Fits(*splitter_)) {
    return encoder_.Encode(*splitter_, batch);
  }
  const auto is_row = [&](const Cells& cells) {
    Batch trial;
    trial.Clear(batch.sparse.size());
    return encoder_.Encode(cells, trial).empty();
  };
  std::string reason = reader_->Read(record, cells_, is_row);
  return reason.empty() ? encoder_.Encode(cells_, batch) : reason;
}

std::optional<bool> RowParser::ClassOfBadRow(std::string_view record) {
  const std::optional<size_t> cell = encoder_.class_cell();
  if (!cell) return std::nullopt;
  std::optional<std::string_view> label;
  if (!reader_->Read(record, cells_, CellReader::NoRow).empty()) {
    label = reader_->FindInBadRow(record, *cell);
  } else if (cells_.count(*cell) == 1) {
    label = cells_.value(*cell, 0);
  }
  return label ? encoder_.ClassOf(*label) : std::nullopt;
}

}  // namespace oarlock
