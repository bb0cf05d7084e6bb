#include "data/formats/tfrecord/frames.h"

#include <isa-l/crc.h>

#include <bit>
#include <cstring>

#include "data/formats/limits.h"

namespace oarlock {
namespace {

template <typename T>
T Load(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof(T));
  return value;
}

uint32_t MaskedCrc(std::string_view bytes) {
  constexpr uint32_t kMask = 0xA282EAD8;
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  return std::rotr(~crc32_iscsi(data, static_cast<int>(bytes.size()), UINT32_MAX), 15) + kMask;
}

bool EndsInItsChecksum(std::string_view bytes) {
  const size_t size = bytes.size() - sizeof(uint32_t);
  return MaskedCrc(bytes.substr(0, size)) == Load<uint32_t>(bytes.substr(size));
}

class TfRecords final : public RecordSource {
 public:
  TfRecords(Input input, std::string path) : input_(std::move(input)), path_(std::move(path)) {}

  StatusOr<std::optional<Record>> Next() override {
    constexpr size_t kBlockBytes = size_t{64} << 10;
    OARLOCK_TRY(input_.Skip(end_ - start_));
    start_ = end_;
    OARLOCK_ASSIGN(std::string_view frame, input_.Peek(kBlockBytes));
    if (frame.empty()) return std::nullopt;
    ++number_;
    if (frame.size() < kTfHeaderBytes) return Damage("is cut off");
    if (!StartsTfRecord(frame)) return Damage("has a length that fails its checksum");
    const auto length = Load<uint64_t>(frame);
    if (length > kMaxRecordBytes)
      return Damage(Cat("is longer than ", kMaxRecordBytes >> 20, " MiB"));
    const size_t bytes = kTfHeaderBytes + length + kTfTrailerBytes;
    OARLOCK_ASSIGN(frame, input_.Peek(bytes));
    if (frame.size() < bytes) return Damage("is cut off");
    if (!EndsInItsChecksum(frame.substr(kTfHeaderBytes))) return Damage("fails its checksum");
    end_ += static_cast<int64_t>(bytes);
    return Record{frame.substr(kTfHeaderBytes, length), number_};
  }

  int64_t record_offset() const override { return start_; }
  int64_t offset() const override { return end_; }
  int64_t file_offset() const override { return input_.file_offset(); }

 private:
  Status Damage(std::string_view what) const {
    return Mistake(path_, ": TFRecord ", WithCommas(number_), ", at byte ", WithCommas(start_),
                   ", ", what);
  }

  Input input_;
  std::string path_;
  int64_t number_ = 0;
  int64_t start_ = 0;  // Of the last frame, which is still in the input.
  int64_t end_ = 0;
};

}  // namespace

std::string TfFrame(std::string_view record) {
  const auto bytes = [](auto number) {
    return std::string(reinterpret_cast<const char*>(&number), sizeof(number));
  };
  const std::string length = bytes(uint64_t{record.size()});
  return Cat(length, bytes(MaskedCrc(length)), record, bytes(MaskedCrc(record)));
}

bool StartsTfRecord(std::string_view bytes) {
  return bytes.size() >= kTfHeaderBytes && EndsInItsChecksum(bytes.substr(0, kTfHeaderBytes));
}

std::optional<std::string_view> TakeTfRecord(std::string_view& frames) {
  constexpr size_t kFrameBytes = kTfHeaderBytes + kTfTrailerBytes;
  if (frames.size() < kFrameBytes) return {};
  const auto length = Load<uint64_t>(frames);
  if (length > frames.size() - kFrameBytes) return {};
  return std::exchange(frames, frames.substr(kFrameBytes + length)).substr(kTfHeaderBytes, length);
}

std::unique_ptr<RecordSource> ReadTfRecords(Input input, std::string path) {
  return std::make_unique<TfRecords>(std::move(input), std::move(path));
}

}  // namespace oarlock
