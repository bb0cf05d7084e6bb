// Finding the cells of a record whose delimiter is one byte, with no regard to quotes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace oarlock {

struct ByteSplit {
  uint32_t cells = 0;
  // From this offset on, cells have only digits and the letters A to F, in either case, or a few
  // signs that no other spelling of a value is made of.
  uint32_t hexadecimal_from = 0;

  bool operator==(const ByteSplit&) const = default;
};

// The entries of `starts` that SplitAtByte may write.
inline size_t RoomToSplit(std::string_view record) { return record.size() + 34; }

// Cell i is from starts[i] up to a separator before starts[i + 1]. Later entries mean nothing.
ByteSplit SplitAtByte(std::string_view record, char delimiter, uint32_t* starts);

// What SplitAtByte does on a processor without AVX-512.
ByteSplit SplitAtBytePortably(std::string_view record, char delimiter, uint32_t* starts);

}  // namespace oarlock
