#include "data/formats/file_share.h"

#include <algorithm>

#include "base/any_storage.h"
#include "data/formats/layout_sources.h"

namespace oarlock {
namespace {

// How far a compressed file was read moves in steps that are too coarse for one below this size.
constexpr int64_t kMostCountedBytes = int64_t{16} << 20;

// a * b / c, rounded down, or with `round_up` up.
int64_t Scaled(int64_t a, int64_t b, int64_t c, bool round_up = false) {
  return static_cast<int64_t>((static_cast<__int128>(a) * b + (round_up ? c - 1 : 0)) / c);
}

StatusOr<int64_t> CountRecords(Storage& storage, const std::string& path, const Layout& layout) {
  OARLOCK_ASSIGN(const auto source, OpenRecords(storage, path, layout));
  for (int64_t count = 0;; ++count) {
    OARLOCK_ASSIGN(const std::optional<Record> record, source->Next());
    if (!record) return count;
  }
}

}  // namespace

StatusOr<std::vector<FileShare>> ShareOfFiles(Storage& storage,
                                              const std::vector<std::string>& paths, int index,
                                              int count) {
  std::vector<FileShare> shares;
  int64_t all_bytes = 0;
  for (const std::string& path : paths) {
    const StatusOr<FileInfo> info = storage.Stat(path);
    if (!info.ok()) return UnreadableFile(info.status());
    shares.push_back({path, std::max<int64_t>(info->bytes, 1)});
    all_bytes += shares.back().bytes;
  }
  int64_t begin = Scaled(all_bytes, index, count);
  int64_t end = Scaled(all_bytes, index + 1, count);
  for (FileShare& share : shares) {
    share.begin = std::clamp<int64_t>(begin, 0, share.bytes);
    share.end = std::clamp<int64_t>(end, 0, share.bytes);
    begin -= share.bytes;
    end -= share.bytes;
  }
  std::erase_if(shares, [](const FileShare& share) { return share.begin == share.end; });
  return shares;
}

StatusOr<ShareReader> ShareReader::Open(Storage& storage, const FileShare& share,
                                        const Layout& layout) {
  ShareReader reader;
  reader.share_ = share;
  OARLOCK_TRY(layout.syntax == Syntax::kParquet ? reader.StartParquet(storage, layout)
                                                : reader.StartStream(storage, layout));
  return reader;
}

Status ShareReader::StartParquet(Storage& storage, const Layout& layout) {
  OARLOCK_ASSIGN(const auto file, OpenParquet(storage, share_.path, layout));
  file_rows_ = file->rows();
  const int64_t first = Scaled(share_.begin, file_rows_, share_.bytes, /*round_up=*/true);
  row_ = (first + kScoredBatchRows - 1) / kScoredBatchRows * kScoredBatchRows;
  OARLOCK_ASSIGN(source_, file->ReadFrom(layout.parquet_columns, row_));
  return OkStatus();
}

Status ShareReader::StartStream(Storage& storage, const Layout& layout) {
  const bool is_divided = share_.end - share_.begin < share_.bytes;
  if (is_divided && !layout.is_direct && share_.bytes <= kMostCountedBytes) {
    OARLOCK_ASSIGN(file_rows_, CountRecords(storage, share_.path, layout));
  }
  OARLOCK_ASSIGN(Input input, Input::Open(storage, share_.path));
  if (!layout.is_direct) read_bytes_ = input.file_offset();
  OARLOCK_ASSIGN(source_, RecordsOf(std::move(input), share_.path, layout));
  return OkStatus();
}

int64_t ShareReader::PositionOfRecord() const {
  int64_t position = read_bytes_ != nullptr ? *read_bytes_ : source_->record_offset();
  if (file_rows_ > 0) position = Scaled(row_, share_.bytes, file_rows_);
  return std::min(position, share_.bytes - 1);
}

StatusOr<bool> ShareReader::ReadBatch(absl::FunctionRef<void(const Record&)> take) {
  bool is_own = false;
  while (source_ != nullptr) {
    OARLOCK_ASSIGN(const std::optional<Record> record, source_->Next());
    if (record && row_ % kScoredBatchRows == 0) position_ = PositionOfRecord();
    if (!record || position_ >= share_.end) {
      source_.reset();
      break;
    }
    is_own = position_ >= share_.begin;
    if (is_own) take(*record);
    if (++row_ % kScoredBatchRows == 0 && is_own) break;
  }
  return is_own;
}

}  // namespace oarlock
