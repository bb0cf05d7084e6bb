#include <algorithm>

#include "base/s3/files.h"

namespace oarlock::s3 {
namespace {

// S3 takes 10,000 parts, of at least 5 MiB but for the last.
constexpr int64_t kFirstPartBytes = 8 << 20;
constexpr size_t kPartsOfOneSize = 1000;

// The file is, in order: the stored object if it is kept, the parts of an upload, and a buffer.
class Writer final : public FileWriter {
 public:
  Writer(Client* client, Object object) : client_(client), object_(std::move(object)) {}
  ~Writer() override {
    if (!upload_.empty()) Send({"DELETE", {{"uploadId", upload_}}}).IgnoreError();
  }

  Status Keep(int64_t most_bytes) {
    const StatusOr<FileInfo> info = Stat(*client_, object_);
    if (absl::IsNotFound(info.status())) return OkStatus();
    OARLOCK_TRY(info.status());
    const int64_t bytes = std::min(most_bytes, info->bytes);
    if (bytes == info->bytes && bytes >= kFirstPartBytes) {
      kept_bytes_ = bytes;
    } else if (bytes > 0) {
      OARLOCK_TRY(AppendStored(bytes));
    }
    is_stored_ = bytes == info->bytes;
    return Sync();
  }

  Status Append(std::string_view bytes) override {
    is_stored_ &= bytes.empty();
    while (!bytes.empty()) {
      const size_t part_bytes = kFirstPartBytes << (parts_.size() / kPartsOfOneSize);
      const size_t count = std::min(bytes.size(), part_bytes - buffer_.size());
      buffer_ += bytes.substr(0, count);
      bytes.remove_prefix(count);
      OARLOCK_TRY(buffer_.size() == part_bytes ? UploadBuffer() : OkStatus());
    }
    return OkStatus();
  }

  Status Sync() override {
    if (is_stored_) return OkStatus();
    const bool is_small = upload_.empty() && kept_bytes_ == 0;
    OARLOCK_TRY(is_small ? Send({.method = "PUT", .body = buffer_}).status() : Complete());
    is_stored_ = true;
    return OkStatus();
  }

 private:
  StatusOr<Reply> Send(const Request& request, int expected = 0) {
    return client_->Send("write", object_, request, expected);
  }

  // The store could copy a range itself, but libcurl 7 signs that request wrongly.
  Status AppendStored(int64_t bytes) {
    OARLOCK_ASSIGN(const auto reader, OpenReader(*client_, object_));
    std::string block;
    for (int64_t offset = 0; offset < bytes; offset += std::ssize(block)) {
      block.resize(std::min(bytes - offset, kFirstPartBytes));
      OARLOCK_TRY(reader->ReadAt(offset, block).status());
      OARLOCK_TRY(Append(block));
    }
    return OkStatus();
  }

  Request NextPart() const {
    return {"PUT", {{"partNumber", Cat(parts_.size() + 1)}, {"uploadId", upload_}}};
  }

  Status StartUpload() {
    OARLOCK_ASSIGN(const Reply started, Send({"POST", {{"uploads", ""}}}));
    upload_ = started.Element("UploadId");
    uploaded_bytes_ = kept_bytes_;
    if (kept_bytes_ == 0) return OkStatus();
    Request copy = NextPart();
    copy.headers["x-amz-copy-source"] = Cat(object_.bucket, "/", UrlEncode(object_.key, "/"));
    OARLOCK_ASSIGN(const Reply copied, Send(copy));
    parts_.push_back(copied.Element("ETag"));
    return OkStatus();
  }

  Status UploadBuffer() {
    OARLOCK_TRY(upload_.empty() ? StartUpload() : OkStatus());
    if (buffer_.empty()) return OkStatus();
    Request request = NextPart();
    request.body = buffer_;
    OARLOCK_ASSIGN(const Reply reply, Send(request));
    parts_.push_back(reply.Header("etag"));
    uploaded_bytes_ += std::ssize(buffer_);
    buffer_.clear();
    return OkStatus();
  }

  // Empty if there is no object.
  StatusOr<FileInfo> Stored() {
    const StatusOr<FileInfo> info = Stat(*client_, object_);
    return absl::IsNotFound(info.status()) ? FileInfo() : info;
  }

  Status Complete() {
    constexpr int kNoSuchUpload = 404;
    OARLOCK_TRY(UploadBuffer());
    std::string list = "<CompleteMultipartUpload>";
    for (size_t i = 0; i < parts_.size(); ++i)
      list += Cat("<Part><PartNumber>", i + 1, "</PartNumber><ETag>", parts_[i], "</ETag></Part>");
    list += "</CompleteMultipartUpload>";
    OARLOCK_ASSIGN(const FileInfo before, Stored());
    OARLOCK_ASSIGN(const Reply reply,
                   Send({"POST", {{"uploadId", upload_}}, {}, list}, kNoSuchUpload));
    // An upload is gone if a try whose answer was lost completed it, or if the store has lost it.
    // In that case, an earlier object may happen to have the same size.
    OARLOCK_ASSIGN(const FileInfo after, Stored());
    if (after.bytes != uploaded_bytes_ || (!reply.ok() && after.stamp == before.stamp)) {
      return Error(StatusCode::kInternal, "cannot write ", object_.address(),
                   ": the store has lost parts of the upload");
    }
    kept_bytes_ = uploaded_bytes_;
    upload_.clear();
    parts_.clear();
    return OkStatus();
  }

  Client* client_;
  Object object_;
  int64_t kept_bytes_ = 0;
  std::string upload_;
  std::vector<std::string> parts_;  // Their ETags.
  int64_t uploaded_bytes_ = 0;
  std::string buffer_;
  bool is_stored_ = false;
};

}  // namespace

StatusOr<std::unique_ptr<FileWriter>> OpenWriter(Client& client, const Object& object,
                                                 int64_t keep_bytes) {
  auto writer = std::make_unique<Writer>(&client, object);
  OARLOCK_TRY(writer->Keep(keep_bytes));
  return writer;
}

std::unique_ptr<FileWriter> OpenOverwriter(Client& client, const Object& object) {
  return std::make_unique<Writer>(&client, object);
}

}  // namespace oarlock::s3
