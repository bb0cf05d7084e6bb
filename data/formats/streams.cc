#include "data/formats/streams.h"

#include <algorithm>

#include "base/any_storage.h"
#include "data/formats/decoders.h"
#include "data/formats/format_table.h"
#include "data/formats/limits.h"

namespace oarlock {
namespace {

constexpr size_t kMagicBytes = 64;

class FileStream final : public ByteStream {
 public:
  FileStream(std::shared_ptr<FileReader> file, std::shared_ptr<int64_t> offset)
      : file_(std::move(file)), offset_(std::move(offset)) {}

  StatusOr<size_t> Read(std::span<char> buffer) override {
    OARLOCK_ASSIGN(const size_t count, file_->ReadAt(*offset_, buffer));
    *offset_ += static_cast<int64_t>(count);
    return count;
  }

 private:
  std::shared_ptr<FileReader> file_;
  std::shared_ptr<int64_t> offset_;
};

bool IsZstd(std::string_view start) {
  const bool is_skippable_frame =
      start.size() >= 4 && (start[0] & 0xF0) == 0x50 && start.substr(1, 3) == "\x2A\x4D\x18";
  return start.starts_with("\x28\xB5\x2F\xFD") || is_skippable_frame;
}

// Whether the first line ends in CRs that no LF follows.
StatusOr<bool> HasBareCrs(Input& input) {
  for (size_t bytes = size_t{4} << 10; bytes <= kMaxRecordBytes; bytes *= 4) {
    OARLOCK_ASSIGN(const std::string_view text, input.Peek(bytes));
    const std::string_view line = text.substr(0, text.find('\n'));
    const size_t first = line.find('\r', line.find_first_not_of('\r'));
    if (line.find_first_not_of("\r \t", first) != std::string_view::npos) return true;
    if (line.size() < bytes) break;
  }
  return false;
}

}  // namespace

Input Input::From(std::shared_ptr<FileReader> file, int64_t offset) {
  Input input;
  const auto shared_offset = std::make_shared<int64_t>(offset);
  input.file_offset_ = shared_offset;
  input.stream_ = std::make_unique<FileStream>(std::move(file), shared_offset);
  return input;
}

StatusOr<Input> Input::Open(Storage& storage, const std::string& path) {
  StatusOr<std::unique_ptr<FileReader>> file = storage.Open(path);
  if (!file.ok()) return UnreadableFile(file.status());
  Input input = From(*std::move(file), 0);
  OARLOCK_ASSIGN(std::string_view start, input.Peek(kMagicBytes));
  // A binary format's first bytes can look like those of gzip or UTF-16.
  if (FormatWithMagic(start) != nullptr) return input;
  if (const bool is_gzip = start.starts_with("\x1F\x8B"); is_gzip || IsZstd(start)) {
    input.Wrap((is_gzip ? Gunzip : Unzstd)(input.Take(), path));
    OARLOCK_ASSIGN(start, input.Peek(kMagicBytes));
  }
  if (FormatWithMagic(start) != nullptr) return input;
  if (const char* encoding = WideEncoding(start)) input.Wrap(Narrow(input.Take(), path, encoding));
  OARLOCK_ASSIGN(const bool has_bare_crs, HasBareCrs(input));
  if (has_bare_crs) input.Wrap(FeedLines(input.Take()));
  return input;
}

Input Input::Take() {
  Input inner = std::exchange(*this, Input());
  file_offset_ = inner.file_offset_;
  is_direct_ = false;
  return inner;
}

StatusOr<size_t> Input::Read(std::span<char> buffer) {
  const size_t copied = peeked_.copy(buffer.data(), buffer.size(), given_);
  given_ += copied;
  if (copied == buffer.size()) return copied;
  OARLOCK_ASSIGN(const size_t count, stream_->Read(buffer.subspan(copied)));
  return copied + count;
}

StatusOr<std::string_view> Input::Peek(size_t bytes) {
  if (peeked_.size() - given_ < bytes && !at_end_) {
    peeked_.erase(0, std::exchange(given_, 0));
    const size_t held = peeked_.size();
    // Reading ahead keeps the bytes that are moved in proportion to those that are taken.
    peeked_.resize(2 * bytes);
    const StatusOr<size_t> count = stream_->Read(std::span(peeked_).subspan(held));
    peeked_.resize(held + count.value_or(0));
    OARLOCK_TRY(count.status());
    at_end_ = peeked_.size() < 2 * bytes;
  }
  return std::string_view(peeked_).substr(given_, bytes);
}

Status Input::Skip(int64_t bytes) {
  constexpr int64_t kBlockBytes = int64_t{64} << 10;
  while (bytes > 0) {
    OARLOCK_ASSIGN(const std::string_view block, Peek(std::min(bytes, kBlockBytes)));
    if (block.empty()) break;
    given_ += block.size();
    bytes -= std::ssize(block);
  }
  return OkStatus();
}

}  // namespace oarlock
