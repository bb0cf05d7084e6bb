#include "data/order/shard_reader.h"

#include <algorithm>

#include "base/any_storage.h"
#include "data/formats/format.h"
#include "data/formats/spool.h"
#include "data/order/index.h"

namespace oarlock {
namespace {

constexpr std::string_view kAdvice = "; put the file back, and run again";

}  // namespace

bool IsSlowShard(Storage& storage, const std::string& path, const pb::Shard& shard) {
  pb::TextLocator locator;
  return locator.ParseFromString(shard.locator()) &&
         storage.TraitsOf(locator.has_spool() ? locator.spool().path() : path).is_slow;
}

Status ShardReader::CheckUnchanged(const std::string& path, const pb::TextLocator& locator) {
  // Asking a store before each shard would double the wait. The rows' checksums still hold.
  const bool is_slow = storage_->TraitsOf(path).is_slow;
  if (is_slow && checked_stamps_.contains(path)) return OkStatus();
  const StatusOr<FileInfo> info = storage_->Stat(path);
  if (!info.ok()) return UnreadableFile(info.status());
  if (is_slow) checked_stamps_.try_emplace(path);
  if (locator.file_bytes() > 0 && info->bytes != locator.file_bytes()) {
    return Mistake(path, " has changed under the job: it had ", Count(locator.file_bytes(), "byte"),
                   " and has ", WithCommas(info->bytes), kAdvice);
  }
  if (!locator.has_spool() || info->stamp == locator.spool().source_stamp() ||
      info->stamp == checked_stamps_[path]) {
    return OkStatus();
  }
  OARLOCK_ASSIGN(const uint64_t checksum, FileChecksum(*storage_, path));
  if (checksum != locator.spool().source_checksum()) {
    return Mistake(path, " has changed under the job", kAdvice);
  }
  checked_stamps_[path] = info->stamp;
  return OkStatus();
}

// What the text holds is lost.
void ShardReader::MakeRoom(size_t bytes) {
  // Shards differ a little in size, and a vector that grows by itself would double.
  if (text_.size() < bytes + kRecordPadding)
    text_ = std::vector<char>(bytes + bytes / 16 + kRecordPadding);
}

void ShardReader::Decode(const Layout& layout) {
  if (layout.encoding != Encoding::kLatin1) return;
  decoded_.clear();
  std::vector<size_t> ends;
  ends.reserve(records_.size());
  for (const Record& record : records_) {
    if (record.line < layout.encoding_line || IsAscii(record.text)) {
      decoded_ += record.text;
    } else {
      AppendLatin1(record.text, decoded_);
    }
    ends.push_back(decoded_.size());
  }
  MakeRoom(decoded_.size());
  std::ranges::copy(decoded_, text_.begin());
  for (size_t i = 0, start = 0; i < records_.size(); start = ends[i++])
    records_[i].text = {text_.data() + start, ends[i] - start};
}

void ShardReader::ReadAhead(const std::string& path, const pb::Shard& shard) {
  pb::TextLocator locator;
  if (!locator.ParseFromString(shard.locator())) return;
  const std::string& holder = locator.has_spool() ? locator.spool().path() : path;
  if (storage_->TraitsOf(holder).is_slow) return;
  if (holder == open_path_) {
    file_->ReadAhead(locator.offset(), locator.bytes());
  } else if (const StatusOr<std::unique_ptr<FileReader>> file = storage_->Open(holder); file.ok()) {
    (*file)->ReadAhead(locator.offset(), locator.bytes());
  }
}

Status ShardReader::Read(const std::string& path, const pb::Shard& shard, const Layout& layout) {
  records_.clear();
  pb::TextLocator locator;
  if (!locator.ParseFromString(shard.locator())) {
    return Error(StatusCode::kInternal, path, ": a shard's locator does not parse");
  }
  OARLOCK_TRY(CheckUnchanged(path, locator));
  const std::string& holder = locator.has_spool() ? locator.spool().path() : path;
  if (!storage_->TraitsOf(holder).is_slow || holder != open_path_) {
    StatusOr<std::unique_ptr<FileReader>> file = storage_->Open(holder);
    if (absl::IsNotFound(file.status()) && locator.has_spool())
      return Mistake(Message(file.status()), "; run again to make it anew");
    if (!file.ok()) return UnreadableFile(file.status());
    file_ = *std::move(file);
    open_path_ = holder;
  }
  MakeRoom(locator.bytes());
  OARLOCK_ASSIGN(const size_t count,
                 file_->ReadAt(locator.offset(), std::span(text_).first(locator.bytes())));
  std::string_view bytes(text_.data(), count);
  if (locator.has_spool()) {
    while (const std::optional<Record> record = TakeSpooled(bytes)) records_.push_back(*record);
  } else {
    layout.format->CutRecords(bytes, layout, locator.first_line(), records_);
  }
  uint64_t checksum = 0;
  int64_t row = shard.first_row();
  for (const Record& record : records_) checksum += RowChecksum(record, row++);
  if (std::ssize(records_) == shard.rows() && checksum == locator.checksum()) {
    Decode(layout);
    return OkStatus();
  }
  if (locator.has_spool()) {
    return Error(StatusCode::kDataLoss, holder, ", the spool of ", path,
                 ", is damaged; delete it, and run again");
  }
  return Mistake(path, " has changed under the job, in the ", Count(shard.rows(), "row"),
                 " from line ", locator.first_line(), kAdvice);
}

}  // namespace oarlock
