#pragma once

#include <algorithm>
#include <cstring>
#include <exception>
#include <string_view>
#include <vector>

#include "data/formats/cells.h"
#include "data/formats/limits.h"

namespace oarlock {

// Builds the bytes of data/formats/cells.h.
class PackedRow {
 public:
  // Thrown once a row is past kMaxRecordBytes.
  struct TooLong : std::exception {
    explicit TooLong(const PackedRow* which) : row(which) {}
    const PackedRow* row;
  };

  std::string_view bytes() const { return {bytes_.data(), size()}; }
  size_t size() const { return end_ - bytes_.data(); }
  void Clear() { end_ = bytes_.data(); }

  // If `kPadded`, 8 bytes can be read at `text`, unless it is empty. For a short value, a call of
  // memcpy would take longer than all the rest.
  template <bool kPadded = false>
  [[gnu::always_inline]] void Add(std::string_view text) {
    const size_t size = text.size();
    const char* const in = text.data();
    char* const out = end_;
    if (limit_ - out <= 16) [[unlikely]]
      return AddAny(text);
    if (kPadded && size >= 1 && size <= 8) {
      std::memcpy(out + 1, in, 8);
    } else if (size >= 8 && size <= 16) {
      std::memcpy(out + 1, in, 8);
      std::memcpy(out + size - 7, in + size - 8, 8);
    } else if (size > 0) {
      return AddAny(text);
    }
    *out = static_cast<char>(size);
    end_ = out + 1 + size;
  }

  // Returns the list's place, for EndList.
  size_t BeginList() {
    const size_t place = size();
    Reserve(packed::kMostHeaderBytes);
    end_ += packed::kMostHeaderBytes;
    return place;
  }
  void EndList(size_t place, uint32_t count) { packed::WriteListHeader(&bytes_[place], count); }

 private:
  [[gnu::noinline]] void AddAny(std::string_view text) {
    Reserve(text.size() + (text.size() < packed::kLong ? 1 : packed::kMostHeaderBytes));
    end_ = packed::WriteValue(end_, text);
  }

  void Reserve(size_t more) {
    const size_t used = size();
    if (used + more <= bytes_.size()) return;
    if (used + more > kMaxRecordBytes) throw TooLong(this);
    bytes_.resize(std::min(kMaxRecordBytes, (used + more) * 5 / 4 + 32));
    end_ = bytes_.data() + used;
    limit_ = bytes_.data() + bytes_.size();
  }

  std::vector<char> bytes_;
  char* end_ = nullptr;
  char* limit_ = nullptr;
};

}  // namespace oarlock
