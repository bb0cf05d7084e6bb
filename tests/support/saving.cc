#include "tests/support/saving.h"

#include <unicode/unistr.h>
#include <zlib.h>
#include <zstd.h>

#include <bit>

#include "base/status.h"

namespace oarlock {
namespace {

std::u32string CodePoints(std::string_view text) {
  const icu::UnicodeString wide = icu::UnicodeString::fromUTF8(text);
  std::u32string points;
  for (int32_t i = 0; i < wide.length(); i = wide.moveIndex32(i, 1)) {
    OARLOCK_CHECK(wide.char32At(i) != 0xFFFD);
    points += static_cast<char32_t>(wide.char32At(i));
  }
  return points;
}

std::string MaskedCrc32c(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1) * 0x82F63B78U;
  }
  return LittleEndian(std::rotr(~crc, 15) + 0xA282EAD8U, 4);
}

}  // namespace

std::string Gzip(std::string_view bytes) {
  constexpr int kGzipWindowBits = 16 + MAX_WBITS;
  z_stream stream{};
  OARLOCK_CHECK(deflateInit2(&stream, 1, Z_DEFLATED, kGzipWindowBits, 8, 0) == Z_OK);
  std::string in(bytes);
  std::string out(deflateBound(&stream, in.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(in.data());
  stream.avail_in = in.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  OARLOCK_CHECK(deflate(&stream, Z_FINISH) == Z_STREAM_END);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

std::string Zstd(std::string_view bytes) {
  ZSTD_CCtx* context = ZSTD_createCCtx();
  ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
  std::string out(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compress2(context, out.data(), out.size(), bytes.data(), bytes.size());
  ZSTD_freeCCtx(context);
  OARLOCK_CHECK(ZSTD_isError(size) == 0);
  out.resize(size);
  return out;
}

std::string InPieces(std::string (*compress)(std::string_view), std::string_view bytes,
                     uint64_t pieces, Random& random) {
  std::string out;
  for (; pieces > 1; --pieces) {
    const size_t size = random.Below(bytes.size() + 1);
    out += compress(bytes.substr(0, size));
    bytes.remove_prefix(size);
  }
  return out + compress(bytes);
}

std::string Utf16(std::string_view text, bool big_endian) {
  std::string out;
  const auto add = [&](uint32_t unit) {
    out += LittleEndian(big_endian ? unit << 8 | unit >> 8 : unit, 2);
  };
  add(0xFEFF);
  for (const char32_t point : CodePoints(text)) {
    if (point < 0x10000) {
      add(point);
    } else {
      add(0xD800 + ((point - 0x10000) >> 10));
      add(0xDC00 + (point & 0x3FF));
    }
  }
  return out;
}

std::string Latin1(std::string_view text) {
  std::string out;
  for (const char32_t point : CodePoints(text)) {
    OARLOCK_CHECK(point < 0x100 || point == U'€');
    out += static_cast<char>(point == U'€' ? 0x80 : point);
  }
  return out;
}

std::string LittleEndian(uint64_t number, int bytes) {
  std::string out;
  for (int i = 0; i < bytes; ++i) out += static_cast<char>(number >> 8 * i);
  return out;
}

std::string FrameOfRecord(std::string_view record) {
  const std::string length = LittleEndian(record.size(), 8);
  return Cat(length, MaskedCrc32c(length), record, MaskedCrc32c(record));
}

}  // namespace oarlock
