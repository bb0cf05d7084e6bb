#pragma once

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/storage.h"

namespace oarlock {

// A file of Storage, as Arrow reads files.
class StoredFile final : public arrow::io::RandomAccessFile {
 public:
  StoredFile(std::unique_ptr<FileReader> reader, int64_t bytes)
      : reader_(std::move(reader)), bytes_(bytes) {}

  // Storage's own error, which Arrow would pass on as if the file were damaged.
  const Status& failure() const { return failure_; }

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> GetSize() override { return bytes_; }
  arrow::Result<int64_t> Tell() const override { return offset_; }

  arrow::Status Seek(int64_t offset) override {
    if (offset < 0 || offset > bytes_) return arrow::Status::Invalid("No byte ", offset);
    offset_ = offset;
    return arrow::Status::OK();
  }

  arrow::Result<int64_t> Read(int64_t most, void* out) override {
    const StatusOr<size_t> count =
        reader_->ReadAt(offset_, {static_cast<char*>(out), static_cast<size_t>(Available(most))});
    if (!count.ok()) {
      failure_ = count.status();
      return arrow::Status::IOError(Message(failure_));
    }
    offset_ += static_cast<int64_t>(*count);
    return static_cast<int64_t>(*count);
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t most) override {
    ARROW_ASSIGN_OR_RAISE(
        auto buffer, arrow::AllocateResizableBuffer(Available(most), arrow::system_memory_pool()));
    ARROW_ASSIGN_OR_RAISE(const int64_t count, Read(buffer->size(), buffer->mutable_data()));
    ARROW_RETURN_NOT_OK(buffer->Resize(count));
    return std::shared_ptr<arrow::Buffer>(std::move(buffer));
  }

 private:
  int64_t Available(int64_t most) const { return std::clamp<int64_t>(most, 0, bytes_ - offset_); }

  std::unique_ptr<FileReader> reader_;
  int64_t bytes_;
  int64_t offset_ = 0;
  Status failure_;
};

}  // namespace oarlock
