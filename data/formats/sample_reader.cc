#include "data/formats/sample_reader.h"

#include "data/formats/format_table.h"

namespace oarlock {
namespace {

StatusOr<const DataFormat*> FormatOf(FileStart& file, const std::string& given) {
  StatusOr<const DataFormat*> detected = DetectFormat(file.input, file.path);
  const bool is_typed = detected.ok() && *detected != nullptr && (*detected)->traits().has_types;
  if (given.empty() || is_typed) return detected;
  OARLOCK_ASSIGN(const DataFormat* named, FormatNamed(given));
  return named->traits().is_text ? named : detected;
}

// An empty value counts only beside others, where it keeps their places.
void DropLoneEmptyValues(SampleRow& row) {
  for (SampleCell& cell : row) {
    if (cell.size() == 1 && cell[0].empty()) cell = SampleCell();
  }
}

}  // namespace

StatusOr<SampleReader> SampleReader::Open(Storage& storage, const std::string& path,
                                          const std::string& format, Sample& sample) {
  SampleReader reader(sample);
  OARLOCK_ASSIGN(FileStart file, FileStart::Open(storage, path));
  OARLOCK_ASSIGN(sample.format, FormatOf(file, format));
  if (sample.format == nullptr) return reader;
  OARLOCK_ASSIGN(Schema schema, sample.format->FindSchema(file));
  sample.names = std::move(schema.names);
  sample.is_list = std::move(schema.is_list);
  sample.is_list.resize(sample.names.size());
  sample.unreadable = std::move(schema.unreadable);
  sample.is_headerless = schema.is_headerless;
  sample.dialect = schema.layout.dialect;
  sample.file_rows = schema.rows.value_or(0);
  sample.is_counted = schema.rows.has_value();
  reader.pairs_ = sample.format->NewPairParser();
  if (reader.pairs_ == nullptr) {
    if (sample.names.empty()) return reader;
    reader.rows_ = sample.format->NewCellReader(schema.layout);
  }
  reader.is_direct_ = file.input.is_direct();
  OARLOCK_ASSIGN(reader.source_, sample.format->Open(storage, path, schema.layout, 0));
  return reader;
}

StatusOr<SampleReader> SampleReader::Open(Storage& storage, const std::string& path,
                                          const Layout& layout, Sample& sample) {
  SampleReader reader(sample);
  if (layout.positions.empty()) return reader;
  sample.format = layout.format;
  sample.dialect = layout.dialect;
  sample.names.resize(std::ranges::max(layout.positions) + 1);
  reader.rows_ = layout.format->NewCellReader(layout);
  reader.is_direct_ = layout.is_direct;
  OARLOCK_ASSIGN(reader.source_, layout.format->Open(storage, path, layout, 0));
  return reader;
}

StatusOr<std::optional<Record>> SampleReader::Next() {
  if (source_ == nullptr) return std::optional<Record>();
  ++records_;
  return source_->Next();
}

int64_t SampleReader::EstimateRows(int64_t file_bytes) const {
  if (source_ == nullptr) return 0;
  const int64_t taken =
      std::max<int64_t>(is_direct_ ? source_->offset() : source_->file_offset(), 1);
  return static_cast<int64_t>(static_cast<double>(records_) * file_bytes / taken);
}

bool SampleReader::Parse(std::string_view record, SampleRow* row) {
  if (row != nullptr) row->resize(sample_->names.size());
  const bool is_good = rows_ != nullptr ? ParseCells(record, row) : ParsePairs(record, row);
  if (row != nullptr) DropLoneEmptyValues(*row);
  return is_good;
}

bool SampleReader::ParseCells(std::string_view record, SampleRow* row) {
  if (!rows_->Read(record, cells_, CellReader::NoRow).empty()) return false;
  for (size_t cell = 0; row != nullptr && cell < row->size(); ++cell) {
    if (cells_.count(cell) > kMostValues) return false;
    for (size_t i = 0; i < cells_.count(cell); ++i) {
      (*row)[cell].emplace_back(Trim(cells_.value(cell, i)));
    }
  }
  return true;
}

// The first pass keeps a bad row from adding names.
bool SampleReader::ParsePairs(std::string_view record, SampleRow* row) {
  if (!pairs_->Parse(record, [](std::string_view, std::string_view) {}).empty()) return false;
  ++parsed_;
  bool fits = true;
  pairs_->Parse(record, [&](std::string_view name, std::string_view value) {
    const std::optional<size_t> column = ColumnOf(name);
    if (!column) return;
    if (std::exchange(last_seen_[*column], parsed_) == parsed_) sample_->is_list[*column] = true;
    if (row == nullptr) return;
    row->resize(sample_->names.size());
    fits = fits && (*row)[*column].size() < kMostValues;
    if (fits) (*row)[*column].emplace_back(Trim(value));
  });
  return fits;
}

std::optional<size_t> SampleReader::ColumnOf(std::string_view name) {
  constexpr int64_t kMostNameBytes = int64_t{8} << 20;
  std::string key = NameKey(name);
  if (const auto found = columns_.find(key); found != columns_.end()) return found->second;
  if (columns_.size() == kMostColumns || name_bytes_ > kMostNameBytes) return std::nullopt;
  // The keys of a map come as fields of its column too, and may be countless.
  constexpr int kMostLateFields = 256;
  const std::string parent = key.substr(0, key.rfind('.'));
  if (columns_.contains(parent) && ++late_fields_[parent] > kMostLateFields) return std::nullopt;
  name_bytes_ += std::ssize(name);
  columns_.emplace(std::move(key), sample_->names.size());
  sample_->names.emplace_back(name);
  sample_->is_list.push_back(false);
  last_seen_.push_back(0);
  return sample_->names.size() - 1;
}

}  // namespace oarlock
