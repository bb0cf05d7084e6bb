// A row of a format whose cells may hold any number of values. Every value is text: a typed number
// is what data/formats/number_text.h writes for it.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock {

// An entry of a map is one value: its key, this mark, and its value. Hive writes maps so.
inline constexpr char kMapMark = '\x03';

// The values point into memory that others own. It keeps its own memory from row to row. Not
// thread-safe.
class Cells {
 public:
  size_t size() const { return starts_.size() - 1; }
  size_t count(size_t cell) const { return starts_[cell + 1] - starts_[cell]; }
  std::string_view value(size_t cell, size_t i) const { return values_[starts_[cell] + i]; }

  std::span<const std::string_view> values(size_t cell) const {
    return {values_.data() + starts_[cell], count(cell)};
  }

  // Whether a cell was written with the escape of data/formats/escape_mark.h.
  bool had_escapes() const { return had_escapes_; }
  void set_had_escapes(bool had) { had_escapes_ = had; }

  void Clear() {
    had_escapes_ = false;
    values_.clear();
    starts_.resize(1);
  }
  void Add(std::string_view value) { values_.push_back(value); }
  void EndCell() { starts_.push_back(static_cast<uint32_t>(values_.size())); }

 private:
  std::vector<std::string_view> values_;
  std::vector<uint32_t> starts_ = {0};
  bool had_escapes_ = false;
};

// A packed row is its cells, one after another. A job's fingerprint of a Parquet file is made from
// these bytes, so they may not change.
namespace packed {

// A value is its length in one byte if that is below kLong, or else kLong and 32 bits; then its
// text.
inline constexpr uint8_t kLong = 254;
// A cell is one value, or kList, a 32-bit count, and that many values. A null is an empty value.
inline constexpr uint8_t kList = 255;
inline constexpr size_t kMostHeaderBytes = 5;

// Both write at most kMostHeaderBytes beside the text, and return where they ended.
inline char* WriteListHeader(char* out, uint32_t count) {
  *out = static_cast<char>(kList);
  std::memcpy(out + 1, &count, sizeof(count));
  return out + kMostHeaderBytes;
}

inline char* WriteValue(char* out, std::string_view text) {
  const auto length = static_cast<uint32_t>(text.size());
  *out++ = static_cast<char>(length < kLong ? length : kLong);
  if (length >= kLong) {
    std::memcpy(out, &length, sizeof(length));
    out += sizeof(length);
  }
  if (length > 0) std::memcpy(out, text.data(), length);
  return out + length;
}

// False if `row` is not a packed row.
bool Unpack(std::string_view row, Cells& cells);

}  // namespace packed
}  // namespace oarlock
