#include "data/formats/decoders.h"

#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <array>

namespace oarlock {
namespace {

// Runs a library's step function over the input, a block at a time.
class Decoder : public ByteStream {
 public:
  Decoder(Input input, std::string path, const char* kind)
      : input_(std::move(input)), path_(std::move(path)), kind_(kind) {}

  StatusOr<size_t> Read(std::span<char> buffer) final {
    constexpr size_t kBlockBytes = size_t{64} << 10;
    std::span<char> out = buffer;
    while (!out.empty()) {
      OARLOCK_ASSIGN(const std::string_view block, input_.Peek(kBlockBytes));
      std::string_view in = block;
      const size_t room = out.size();
      const char* const fault = Step(in, out);
      const auto taken = static_cast<int64_t>(block.size() - in.size());
      offset_ += taken;
      if (fault != nullptr) {
        return Mistake(path_, ": the ", kind_, " data is damaged, at or before byte ",
                       WithCommas(offset_), ": ", fault);
      }
      OARLOCK_TRY(input_.Skip(taken));
      if (taken > 0 || out.size() < room) continue;
      if (in.empty() && IsWhole()) break;
      return Mistake(path_, ": the ", kind_, " data is cut off at byte ",
                     WithCommas(offset_ + std::ssize(in)));
    }
    return buffer.size() - out.size();
  }

 private:
  // Moves both on by what it took and gave. Returns the fault in the data, or null.
  virtual const char* Step(std::string_view& in, std::span<char>& out) = 0;
  // Whether the data may end here.
  virtual bool IsWhole() const = 0;

  Input input_;
  std::string path_;
  const char* kind_;
  int64_t offset_ = 0;
};

class Gzip final : public Decoder {
 public:
  Gzip(Input input, const std::string& path) : Decoder(std::move(input), path, "gzip") {
    constexpr int kWithGzipHeader = 16;
    OARLOCK_CHECK(inflateInit2(&state_, MAX_WBITS + kWithGzipHeader) == Z_OK);
  }
  ~Gzip() override { inflateEnd(&state_); }

 private:
  const char* Step(std::string_view& in, std::span<char>& out) override {
    if (between_members_) {
      // Tapes and some archivers pad a file with zeros.
      in.remove_prefix(std::min(in.find_first_not_of('\0'), in.size()));
      if (in.empty()) return nullptr;
      inflateReset(&state_);
    }
    const auto room = static_cast<uInt>(std::min<size_t>(out.size(), INT32_MAX));
    state_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(in.data()));
    state_.avail_in = static_cast<uInt>(in.size());
    state_.next_out = reinterpret_cast<Bytef*>(out.data());
    state_.avail_out = room;
    const int result = inflate(&state_, Z_NO_FLUSH);
    in.remove_prefix(in.size() - state_.avail_in);
    out = out.subspan(room - state_.avail_out);
    between_members_ = result == Z_STREAM_END;
    if (result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR) return nullptr;
    return state_.msg != nullptr ? state_.msg : zError(result);
  }
  bool IsWhole() const override { return between_members_; }

  z_stream state_{};
  bool between_members_ = false;
};

class Zstd final : public Decoder {
 public:
  Zstd(Input input, const std::string& path) : Decoder(std::move(input), path, "zstd") {
    OARLOCK_CHECK(state_ != nullptr);
  }
  ~Zstd() override { ZSTD_freeDStream(state_); }

 private:
  const char* Step(std::string_view& in, std::span<char>& out) override {
    if (in.empty() && between_frames_) return nullptr;
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const size_t result = ZSTD_decompressStream(state_, &to, &from);
    in.remove_prefix(from.pos);
    out = out.subspan(to.pos);
    between_frames_ = result == 0;
    return ZSTD_isError(result) != 0 ? ZSTD_getErrorName(result) : nullptr;
  }
  bool IsWhole() const override { return between_frames_; }

  ZSTD_DStream* state_ = ZSTD_createDStream();
  bool between_frames_ = false;
};

class Wide final : public Decoder {
 public:
  Wide(Input input, const std::string& path, const char* encoding)
      : Decoder(std::move(input), path, encoding) {
    UErrorCode error = U_ZERO_ERROR;
    from_.adoptInstead(ucnv_open(encoding, &error));
    to_.adoptInstead(ucnv_open("UTF-8", &error));
    ucnv_setToUCallBack(from_.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr,
                        &error);
    OARLOCK_CHECK(U_SUCCESS(error));
  }

 private:
  const char* Step(std::string_view& in, std::span<char>& out) override {
    const char* source = in.data();
    char* target = out.data();
    UErrorCode error = U_ZERO_ERROR;
    ucnv_convertEx(to_.getAlias(), from_.getAlias(), &target, target + out.size(), &source,
                   source + in.size(), pivot_.data(), &pivot_source_, &pivot_target_,
                   pivot_.data() + pivot_.size(), /*reset=*/0, /*flush=*/0, &error);
    in.remove_prefix(source - in.data());
    out = out.subspan(target - out.data());
    return U_SUCCESS(error) || error == U_BUFFER_OVERFLOW_ERROR ? nullptr : "that is no character";
  }
  bool IsWhole() const override {
    UErrorCode error = U_ZERO_ERROR;
    return ucnv_toUCountPending(from_.getAlias(), &error) == 0;
  }

  icu::LocalUConverterPointer from_;
  icu::LocalUConverterPointer to_;
  std::array<UChar, 4096> pivot_{};  // ICU's own, between the two converters.
  UChar* pivot_source_ = pivot_.data();
  UChar* pivot_target_ = pivot_.data();
};

class LineFeeder final : public ByteStream {
 public:
  explicit LineFeeder(Input input) : input_(std::move(input)) {}

  StatusOr<size_t> Read(std::span<char> buffer) override {
    OARLOCK_ASSIGN(const size_t count, input_.Read(buffer));
    OARLOCK_ASSIGN(const std::string_view next, input_.Peek(1));
    for (size_t i = 0; i < count; ++i) {
      const bool is_paired = i + 1 < count ? buffer[i + 1] == '\n' : next == "\n";
      if (buffer[i] == '\r' && !is_paired) buffer[i] = '\n';
    }
    return count;
  }

 private:
  Input input_;
};

}  // namespace

std::unique_ptr<ByteStream> Gunzip(Input input, const std::string& path) {
  return std::make_unique<Gzip>(std::move(input), path);
}

std::unique_ptr<ByteStream> Unzstd(Input input, const std::string& path) {
  return std::make_unique<Zstd>(std::move(input), path);
}

const char* WideEncoding(std::string_view start) {
  constexpr int32_t kLeastConfidence = 50;  // Of 100. Any bytes at all get 10.
  UErrorCode error = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&error));
  ucsdet_setText(detector.getAlias(), start.data(), static_cast<int32_t>(start.size()), &error);
  int32_t count = 0;
  const UCharsetMatch** const matches = ucsdet_detectAll(detector.getAlias(), &count, &error);
  for (const UCharsetMatch* match : std::span(matches, count)) {
    if (ucsdet_getConfidence(match, &error) < kLeastConfidence) break;
    const std::string_view name = ucsdet_getName(match, &error);
    for (const char* wide : {"UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"}) {
      if (name == wide) return wide;
    }
  }
  return nullptr;
}

std::unique_ptr<ByteStream> Narrow(Input input, const std::string& path, const char* encoding) {
  return std::make_unique<Wide>(std::move(input), path, encoding);
}

std::unique_ptr<ByteStream> FeedLines(Input input) {
  return std::make_unique<LineFeeder>(std::move(input));
}

}  // namespace oarlock
