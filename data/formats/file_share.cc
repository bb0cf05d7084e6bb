#include "data/formats/file_share.h"

#include <algorithm>

#include "base/any_storage.h"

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
  ShareReader reader(share, layout);
  OARLOCK_ASSIGN(const std::optional<int64_t> rows, layout.format->StatedRows(storage, share.path));
  const bool is_divided = share.end - share.begin < share.bytes;
  if (rows) {
    reader.file_rows_ = *rows;
    const int64_t first = Scaled(share.begin, *rows, share.bytes, /*round_up=*/true);
    reader.row_ = (first + kScoredBatchRows - 1) / kScoredBatchRows * kScoredBatchRows;
  } else if (is_divided && !layout.is_direct && share.bytes <= kMostCountedBytes) {
    OARLOCK_ASSIGN(reader.file_rows_, CountRecords(storage, share.path, layout));
  }
  OARLOCK_ASSIGN(reader.source_, layout.format->Open(storage, share.path, layout, reader.row_));
  return reader;
}

int64_t ShareReader::PositionOfRecord() const {
  int64_t position =
      decoder_.layout().is_direct ? source_->record_offset() : source_->file_offset();
  if (file_rows_ > 0) position = Scaled(row_, share_.bytes, file_rows_);
  return std::min(position, share_.bytes - 1);
}

StatusOr<bool> ShareReader::ReadBatch(absl::FunctionRef<void(const Record&)> take) {
  bool is_own = false;
  while (source_ != nullptr) {
    OARLOCK_ASSIGN(std::optional<Record> record, source_->Next());
    if (record && row_ % kScoredBatchRows == 0) position_ = PositionOfRecord();
    if (!record || position_ >= share_.end) {
      source_.reset();
      break;
    }
    OARLOCK_TRY(decoder_.Decode(*record));
    is_own = position_ >= share_.begin;
    if (is_own) take(*record);
    if (++row_ % kScoredBatchRows == 0 && is_own) break;
  }
  return is_own;
}

}  // namespace oarlock
