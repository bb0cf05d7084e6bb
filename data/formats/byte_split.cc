#include "data/formats/byte_split.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>

#include "base/simd.h"

namespace oarlock {
namespace {

// One bit for each of 64 bytes.
struct Marks {
  uint64_t delimiters = 0;
  uint64_t others = 0;  // All below '0', and those that are above 'f' in lower case.
};

OARLOCK_INLINE Marks MarkBytes(const char* bytes, char delimiter) {
  Marks marks;
#if defined(__SSE2__)
  // NOLINTBEGIN(portability-simd-intrinsics): the plain loop below serves other processors.
#pragma GCC unroll 4
  for (int i = 0; i < 64; i += 16) {
    const __m128i v = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + i));
    const auto bits = [&](__m128i mask) {
      return static_cast<uint64_t>(_mm_movemask_epi8(mask)) << i;
    };
    marks.delimiters |= bits(_mm_cmpeq_epi8(v, _mm_set1_epi8(delimiter)));
    const __m128i high = _mm_cmpgt_epi8(_mm_or_si128(v, _mm_set1_epi8(' ')), _mm_set1_epi8('f'));
    marks.others |= bits(_mm_or_si128(high, _mm_cmplt_epi8(v, _mm_set1_epi8('0'))));
  }
  // NOLINTEND(portability-simd-intrinsics)
#else
  for (int i = 0; i < 64; ++i) {
    marks.delimiters |= uint64_t{bytes[i] == delimiter} << i;
    marks.others |= uint64_t{static_cast<signed char>(bytes[i]) < '0' || (bytes[i] | ' ') > 'f'}
                    << i;
  }
#endif
  return marks;
}

#if defined(__x86_64__)
// One past the place of each byte in a block.
alignas(64) constexpr std::array<uint8_t, 64> kPlacesAfter = [] {
  std::array<uint8_t, 64> places{};
  for (size_t i = 0; i < places.size(); ++i) places[i] = i + 1;
  return places;
}();

// One instruction gathers the places of a block's delimiters, so no branch depends on their number.
// NOLINTBEGIN(portability-simd-intrinsics): SplitAtBytePortably serves other processors.
__attribute__((target("avx512f,avx512bw,avx512vbmi2,bmi2,lzcnt,popcnt"))) ByteSplit
SplitWithAvx512(std::string_view record, char delimiter, uint32_t* starts) {
  constexpr __mmask16 kAll = 0xFFFF;  // GCC 12 warns wrongly about the forms with no mask.
  uint32_t* next = starts;
  *next++ = 0;
  size_t hexadecimal_from = 0;
  for (size_t at = 0; at < record.size(); at += 64) {
    const __mmask64 valid = _bzhi_u64(~uint64_t{0}, std::min<size_t>(record.size() - at, 64));
    const __m512i bytes = _mm512_maskz_loadu_epi8(valid, record.data() + at);
    const __mmask64 delimiters =
        _mm512_mask_cmpeq_epi8_mask(valid, bytes, _mm512_set1_epi8(delimiter));
    const __mmask64 low = _mm512_cmplt_epi8_mask(bytes, _mm512_set1_epi8('0'));
    const __mmask64 high = _mm512_cmpgt_epi8_mask(_mm512_or_si512(bytes, _mm512_set1_epi8(' ')),
                                                  _mm512_set1_epi8('f'));
    const uint64_t others = (low | high) & valid & ~delimiters;
    hexadecimal_from = others != 0 ? at + std::bit_width(others) : hexadecimal_from;

    __m512i places = _mm512_maskz_compress_epi8(delimiters, _mm512_load_si512(kPlacesAfter.data()));
    const __m512i offset = _mm512_set1_epi32(static_cast<int>(at));
    const int count = std::popcount(delimiters);
    int written = 0;
    do {
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half, written += 16) {
        const __m128i first = _mm512_maskz_extracti32x4_epi32(0xF, places, 0);
        _mm512_storeu_si512(next + written,
                            _mm512_add_epi32(_mm512_maskz_cvtepu8_epi32(kAll, first), offset));
        places = _mm512_maskz_alignr_epi32(kAll, places, places, 4);
      }
    } while (written < count);
    next += count;
  }
  *next = static_cast<uint32_t>(record.size() + 1);
  return {static_cast<uint32_t>(next - starts), static_cast<uint32_t>(hexadecimal_from)};
}
// NOLINTEND(portability-simd-intrinsics)
#endif

}  // namespace

OARLOCK_CLONED ByteSplit SplitAtBytePortably(std::string_view record, char delimiter,
                                             uint32_t* starts) {
  size_t hexadecimal_from = 0;
  uint32_t* next = starts;
  *next++ = 0;
  std::array<char, 64> padded;
  if (record.size() < padded.size()) {
    padded = {};
    std::ranges::copy(record, padded.end() - record.size());
  }
  for (size_t at = 0; at < record.size(); at += 64) {
    // The last block ends with the record, and the marks of the bytes before `at` are shifted out.
    const size_t end = std::min(at + 64, record.size());
    const size_t extra = at + 64 - end;
    Marks marks = MarkBytes(end >= 64 ? record.data() + end - 64 : padded.data(), delimiter);
    marks = {marks.delimiters >> extra, marks.others >> extra};
    const uint64_t others = marks.others & ~marks.delimiters;
    hexadecimal_from = others != 0 ? at + std::bit_width(others) : hexadecimal_from;
    for (uint64_t bits = marks.delimiters; bits != 0; bits &= bits - 1) {
      *next++ = static_cast<uint32_t>(at + std::countr_zero(bits) + 1);
    }
  }
  *next = static_cast<uint32_t>(record.size() + 1);
  return {static_cast<uint32_t>(next - starts), static_cast<uint32_t>(hexadecimal_from)};
}

ByteSplit SplitAtByte(std::string_view record, char delimiter, uint32_t* starts) {
#if defined(__x86_64__)
  // Every processor that has this has the other extensions too.
  if (__builtin_cpu_supports("avx512vbmi2")) return SplitWithAvx512(record, delimiter, starts);
#endif
  return SplitAtBytePortably(record, delimiter, starts);
}

}  // namespace oarlock
