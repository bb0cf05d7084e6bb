#include <curl/curl.h>

#include <algorithm>

#include <absl/strings/numbers.h>

#include "base/mutex.h"
#include "base/s3/files.h"

namespace oarlock::s3 {
namespace {

constexpr int kPreconditionFailed = 412;
constexpr int kRangeNotSatisfiable = 416;

Request RangeRequest(int64_t offset, int64_t bytes) {
  return {.headers = {{"range", Cat("bytes=", offset, "-", offset + bytes - 1)}}};
}

class Reader final : public FileReader {
 public:
  Reader(Client* client, Object object) : client_(client), object_(std::move(object)) {}

  // A small object comes whole with this one request, so it may be replaced at any time.
  Status Start() {
    constexpr int64_t kFirstBytes = 16 << 10;
    OARLOCK_ASSIGN(Reply reply, client_->Send("read", object_, RangeRequest(0, kFirstBytes),
                                              /*expected=*/kRangeNotSatisfiable));
    if (!reply.ok()) return OkStatus();  // It is empty.
    version_ = reply.Header("etag");
    const std::string range = reply.Header("content-range");
    if (!absl::SimpleAtoi(range.substr(range.find('/') + 1), &size_))
      size_ = std::ssize(reply.body);
    const MutexLock lock(&mutex_);
    block_ = std::move(reply.body);
    return OkStatus();
  }

  StatusOr<size_t> ReadAt(int64_t offset, std::span<char> buffer) override {
    constexpr int64_t kMostBytesAhead = 4 << 20;
    const int64_t end = std::min(offset + std::ssize(buffer), size_);
    if (end <= offset) return 0;
    MutexLock lock(&mutex_);
    // It reads as far ahead as it has read in a row.
    if (std::exchange(run_end_, end) != offset) run_begin_ = offset;
    const int64_t ahead = std::min({offset - run_begin_, kMostBytesAhead, size_ - end});
    int64_t next = offset;
    if (offset >= block_offset_ && offset < block_offset_ + std::ssize(block_))
      next +=
          static_cast<int64_t>(block_.copy(buffer.data(), end - offset, offset - block_offset_));
    lock.Unlock();
    if (next == end) return end - offset;
    OARLOCK_ASSIGN(std::string fetched, Fetch(next, end + ahead - next));
    fetched.copy(buffer.data() + (next - offset), end - next);
    const MutexLock relock(&mutex_);
    block_offset_ = end;
    block_ = fetched.substr(end - next);
    return end - offset;
  }

 private:
  StatusOr<std::string> Fetch(int64_t offset, int64_t bytes) {
    Request request = RangeRequest(offset, bytes);
    if (!version_.empty()) request.headers["if-match"] = version_;
    OARLOCK_ASSIGN(Reply reply, client_->Send("read", object_, request, kPreconditionFailed));
    if (!reply.ok()) return Mistake(object_.address(), " has changed while it was read");
    if (std::ssize(reply.body) == bytes) return std::move(reply.body);
    return Error(StatusCode::kInternal, "cannot read ", object_.address(), ": asked for ",
                 Count(bytes, "byte"), ", the store sent ", reply.body.size());
  }

  Client* client_;
  Object object_;
  std::string version_;
  int64_t size_ = 0;
  Mutex mutex_;
  // The bytes that were read ahead.
  int64_t block_offset_ ABSL_GUARDED_BY(mutex_) = 0;
  std::string block_ ABSL_GUARDED_BY(mutex_);
  // The range that the latest calls have read without a gap.
  int64_t run_begin_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t run_end_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

StatusOr<FileInfo> Stat(Client& client, const Object& object) {
  if (object.key.empty())
    return Error(StatusCode::kNotFound, "cannot read ", object.address(), ": it is a bucket");
  OARLOCK_ASSIGN(const Reply reply, client.Send("read", object, {.method = "HEAD"}));
  FileInfo info;
  if (!absl::SimpleAtoi(reply.Header("content-length"), &info.bytes))
    return Error(StatusCode::kInternal, "the store gives no size for ", object.address());
  info.stamp = Cat(reply.Header("etag"), ":", info.bytes);
  const int64_t seconds = curl_getdate(reply.Header("last-modified").c_str(), nullptr);
  constexpr int64_t kBillion = 1'000'000'000;
  if (seconds > 0 && seconds < INT64_MAX / kBillion) info.modified_nanoseconds = seconds * kBillion;
  return info;
}

StatusOr<std::unique_ptr<FileReader>> OpenReader(Client& client, const Object& object) {
  auto reader = std::make_unique<Reader>(&client, object);
  OARLOCK_TRY(reader->Start());
  return reader;
}

}  // namespace oarlock::s3
