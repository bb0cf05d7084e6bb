#include "data/order/shard_reader.h"

#include "base/any_storage.h"
#include "data/formats/spool.h"
#include "data/formats/tfrecord/frames.h"
#include "data/order/index.h"

namespace oarlock {
namespace {

constexpr std::string_view kAdvice = "; put the file back, and run again";

void CutRecords(std::string_view text, const pb::TextLocator& locator, const Layout& layout,
                std::vector<Record>& records) {
  if (locator.has_spool()) {
    while (const std::optional<Record> record = TakeSpooled(text)) records.push_back(*record);
  } else if (layout.syntax == Syntax::kTfRecord) {
    while (const std::optional<std::string_view> record = TakeTfRecord(text)) {
      records.push_back({*record, locator.first_line() + std::ssize(records)});
    }
  } else {
    RecordCursor cursor(text, layout.dialect, locator.first_line(), /*complete=*/true);
    while (const std::optional<Record> record = cursor.Next()) records.push_back(*record);
  }
}

}  // namespace

bool IsRemoteShard(const std::string& path, const pb::Shard& shard) {
  pb::TextLocator locator;
  return locator.ParseFromString(shard.locator()) &&
         IsRemote(locator.has_spool() ? locator.spool().path() : path);
}

Status ShardReader::CheckUnchanged(const std::string& path, const pb::TextLocator& locator) {
  // Asking a store before each shard would double the wait. The rows' checksums still hold.
  if (IsRemote(path) && checked_stamps_.contains(path)) return OkStatus();
  const StatusOr<FileInfo> info = storage_->Stat(path);
  if (!info.ok()) return UnreadableFile(info.status());
  if (IsRemote(path)) checked_stamps_.try_emplace(path);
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

Status ShardReader::Read(const std::string& path, const pb::Shard& shard, const Layout& layout) {
  records_.clear();
  pb::TextLocator locator;
  if (!locator.ParseFromString(shard.locator())) {
    return Error(StatusCode::kInternal, path, ": a shard's locator does not parse");
  }
  OARLOCK_TRY(CheckUnchanged(path, locator));
  if (locator.has_spool() && locator.spool().path().empty()) {
    return Mistake(path, " needs a spool, which the master's release does not offer");
  }
  const std::string& holder = locator.has_spool() ? locator.spool().path() : path;
  if (!IsRemote(holder) || holder != open_path_) {
    StatusOr<std::unique_ptr<FileReader>> file = storage_->Open(holder);
    if (absl::IsNotFound(file.status()) && locator.has_spool())
      return Mistake(Message(file.status()), "; run again to make it anew");
    if (!file.ok()) return UnreadableFile(file.status());
    file_ = *std::move(file);
    open_path_ = holder;
  }
  text_.resize(locator.bytes());
  OARLOCK_ASSIGN(const size_t count, file_->ReadAt(locator.offset(), text_));
  CutRecords({text_.data(), count}, locator, layout, records_);
  uint64_t checksum = 0;
  int64_t row = shard.first_row();
  for (const Record& record : records_) checksum += RowChecksum(record, row++);
  if (std::ssize(records_) == shard.rows() && checksum == locator.checksum()) return OkStatus();
  if (locator.has_spool()) {
    return Error(StatusCode::kDataLoss, holder, ", the spool of ", path,
                 ", is damaged; delete it, and run again");
  }
  return Mistake(path, " has changed under the job, in the ", Count(shard.rows(), "row"),
                 " from line ", locator.first_line(), kAdvice);
}

}  // namespace oarlock
