#include "data/formats/sample_reader.h"

#include "data/features/keys.h"
#include "data/formats/csv/guess_names.h"
#include "data/formats/parquet/parquet_file.h"
#include "data/formats/tfrecord/frames.h"
#include "data/formats/unicode.h"

namespace oarlock {
namespace {

StatusOr<std::string> FormatOf(Input& input, const std::string& path, const std::string& given) {
  StatusOr<std::string> detected = DetectFormat(input, path);
  const bool is_binary = detected.ok() && (*detected == "parquet" || *detected == "tfrecord");
  if (given.empty() || is_binary) return detected;
  OARLOCK_ASSIGN(const Syntax syntax, SyntaxOf(given));
  return IsBinary(syntax) ? detected : given;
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
  OARLOCK_ASSIGN(Input input, Input::Open(storage, path));
  OARLOCK_ASSIGN(sample.format, FormatOf(input, path, format));
  if (sample.format.empty()) {
    sample.format = format;
    return reader;
  }
  OARLOCK_ASSIGN(reader.syntax_, SyntaxOf(sample.format));
  reader.is_direct_ = input.is_direct();
  reader.file_offset_ = input.file_offset();
  if (reader.syntax_ == Syntax::kParquet) {
    OARLOCK_TRY(reader.OpenParquet(storage, path));
  } else if (reader.syntax_ == Syntax::kDelimited) {
    OARLOCK_TRY(reader.OpenDelimited(std::move(input), path));
  } else {
    OARLOCK_TRY(reader.OpenPairs(std::move(input), path));
  }
  return reader;
}

Status SampleReader::OpenParquet(Storage& storage, const std::string& path) {
  OARLOCK_ASSIGN(const std::unique_ptr<ParquetFile> file, ParquetFile::Open(storage, path));
  std::vector<int> readable;
  for (int i = 0; i < std::ssize(file->columns()); ++i) {
    const ParquetColumn& column = file->columns()[i];
    if (!column.unreadable.empty()) {
      sample_->unreadable.push_back(column.name);
      continue;
    }
    readable.push_back(i);
    sample_->names.push_back(column.name);
    sample_->is_list.push_back(column.is_list);
  }
  sample_->file_rows = file->rows();
  sample_->is_counted = true;
  if (readable.empty()) return OkStatus();
  OARLOCK_ASSIGN(source_, file->Read(readable));
  return OkStatus();
}

Status SampleReader::OpenDelimited(Input input, const std::string& path) {
  OARLOCK_ASSIGN(const Head head, Head::Peek(input, path));
  TableGuess guess = sample_->format == "criteo" ? GuessCriteoTable(head) : GuessTable(head);
  if (guess.names.size() > kMostColumns) {
    return Mistake(path, " has more than ", WithCommas(kMostColumns), " columns");
  }
  sample_->names = std::move(guess.names);
  sample_->is_list.resize(sample_->names.size());
  sample_->dialect = guess.dialect;
  sample_->is_headerless = guess.is_headerless;
  splitter_ = CellSplitter(guess.dialect);
  const auto start = static_cast<int64_t>(head.start);
  OARLOCK_TRY(input.Skip(start));
  source_ = std::make_unique<RecordScanner>(std::move(input), path, guess.dialect, start, 1);
  for (size_t i = 0; i < guess.records_above; ++i) {
    OARLOCK_TRY(source_->Next().status());
  }
  return OkStatus();
}

Status SampleReader::OpenPairs(Input input, const std::string& path) {
  pairs_ = PairParser::Create(syntax_);
  if (syntax_ == Syntax::kTfRecord) {
    source_ = ReadTfRecords(std::move(input), path);
    return OkStatus();
  }
  OARLOCK_ASSIGN(const Head head, Head::Peek(input, path));
  sample_->dialect = {
      .delimiter = ' ', .quoting = false, .skips_comments = syntax_ == Syntax::kLibsvm};
  const auto start = static_cast<int64_t>(head.start);
  OARLOCK_TRY(input.Skip(start));
  source_ = std::make_unique<RecordScanner>(std::move(input), path, sample_->dialect, start, 1);
  return OkStatus();
}

StatusOr<std::optional<Record>> SampleReader::Next() {
  if (source_ == nullptr) return std::optional<Record>();
  ++records_;
  return source_->Next();
}

int64_t SampleReader::EstimateRows(int64_t file_bytes) const {
  if (source_ == nullptr) return 0;
  const int64_t taken = std::max<int64_t>(is_direct_ ? source_->offset() : *file_offset_, 1);
  return static_cast<int64_t>(static_cast<double>(records_) * file_bytes / taken);
}

bool SampleReader::Parse(std::string_view record, SampleRow* row) {
  if (row != nullptr) row->resize(sample_->names.size());
  const bool is_good = syntax_ == Syntax::kDelimited ? ParseDelimited(record, row)
                       : syntax_ == Syntax::kParquet ? ParsePacked(record, row)
                                                     : ParsePairs(record, row);
  if (row != nullptr) DropLoneEmptyValues(*row);
  return is_good;
}

bool SampleReader::ParseDelimited(std::string_view record, SampleRow* row) {
  const size_t width = sample_->names.size();
  if (!splitter_.Split(record) || splitter_.size() < width) return false;
  for (size_t i = width; i < splitter_.size(); ++i) {
    if (!Trim(splitter_[i]).empty()) return false;
  }
  for (size_t i = 0; row != nullptr && i < width; ++i) (*row)[i].emplace_back(Trim(splitter_[i]));
  return true;
}

bool SampleReader::ParsePacked(std::string_view record, SampleRow* row) {
  if (!packed::Unpack(record, cells_) || cells_.size() != sample_->names.size()) return false;
  for (size_t cell = 0; row != nullptr && cell < cells_.size(); ++cell) {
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
  name_bytes_ += std::ssize(name);
  columns_.emplace(std::move(key), sample_->names.size());
  sample_->names.emplace_back(name);
  sample_->is_list.push_back(false);
  last_seen_.push_back(0);
  return sample_->names.size() - 1;
}

}  // namespace oarlock
