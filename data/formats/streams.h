// A file's content, from its start, however it was compressed or encoded.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/storage.h"

namespace oarlock {

class ByteStream {
 public:
  virtual ~ByteStream() = default;
  // Fills `buffer`, unless the stream ends cleanly first, and returns the count. Damage is a
  // Mistake that names the file and the place.
  virtual StatusOr<size_t> Read(std::span<char> buffer) = 0;
};

// A stream whose next bytes can be looked at. Not thread-safe, and not to be read on after an
// error.
class Input final : public ByteStream {
 public:
  // Undoes gzip and zstd, and turns UTF-16 and bare CRs into UTF-8 and LFs. Each is known by the
  // content. A missing file is a Mistake.
  static StatusOr<Input> Open(Storage& storage, const std::string& path);
  // The bytes of a file that is_direct, from `offset` on.
  static Input From(std::shared_ptr<FileReader> file, int64_t offset);

  StatusOr<size_t> Read(std::span<char> buffer) override;
  // The next `bytes`, or all that are left. They last until the next call.
  StatusOr<std::string_view> Peek(size_t bytes);
  Status Skip(int64_t bytes);

  // Whether the content is the file's own bytes, so that it can be read from any offset.
  bool is_direct() const { return is_direct_; }
  // The bytes taken from the file so far.
  int64_t file_offset() const { return *file_offset_; }

 private:
  Input() = default;
  // Gives the content so far away, to a layer that Wrap then puts in its place.
  Input Take();
  void Wrap(std::unique_ptr<ByteStream> layer) { stream_ = std::move(layer); }

  std::unique_ptr<ByteStream> stream_;
  std::shared_ptr<const int64_t> file_offset_;
  bool is_direct_ = true;
  std::string peeked_;
  size_t given_ = 0;     // Of `peeked_`.
  bool at_end_ = false;  // Nothing comes after `peeked_`.
};

}  // namespace oarlock
