// The text of each Parquet type. Each class is called with values as the file stores them, and its
// text lasts until the next call.
#pragma once

#include <arrow/type.h>
#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>
#include <arrow/util/formatting.h>
#include <parquet/exception.h>
#include <parquet/types.h>

#include <array>
#include <string>
#include <string_view>

#include <absl/strings/escaping.h>

#include "data/formats/number_text.h"

namespace oarlock {

class BooleanText {
 public:
  std::string_view operator()(bool value) const { return value ? "true" : "false"; }
};

// Counts and labels are mostly small, and a table has none of the branches that digits need.
class SmallIntegers {
 public:
  static constexpr uint64_t kEnd = 10'000;

  SmallIntegers() noexcept {
    NumberBuffer buffer;
    for (uint64_t number = 0; number < kEnd; ++number) {
      Entry& entry = entries_[number];
      entry.back() = static_cast<char>(NumberText(number, buffer).copy(entry.data(), entry.size()));
    }
  }

  std::string_view operator[](uint64_t number) const {
    return {entries_[number].data(), static_cast<size_t>(entries_[number].back())};
  }

 private:
  using Entry = std::array<char, 8>;  // The last byte is the length.
  std::array<Entry, kEnd> entries_ = {};
};
inline const SmallIntegers small_integers;

// The file stores an unsigned integer as the signed one of the same bits.
template <typename Integer>
class IntegerText {
 public:
  std::string_view operator()(int64_t stored) {
    const auto bits = static_cast<uint64_t>(stored);
    if (bits < SmallIntegers::kEnd) return small_integers[bits];
    return NumberText(static_cast<Integer>(stored), buffer_);
  }

 private:
  NumberBuffer buffer_ = {};
};

// Whether 8 bytes can be read at any text of the class.
template <typename Text>
inline constexpr bool kIsPadded = false;
template <typename Integer>
inline constexpr bool kIsPadded<IntegerText<Integer>> = true;

template <typename Float>
class FloatText {
 public:
  std::string_view operator()(Float value) { return NumberText(value, buffer_); }

 private:
  NumberBuffer buffer_;
};

// A half is written as the float that it equals.
class HalfText {
 public:
  std::string_view operator()(parquet::FixedLenByteArray value) {
    return NumberText(arrow::util::Float16::FromLittleEndian(value.ptr).ToFloat(), buffer_);
  }

 private:
  NumberBuffer buffer_;
};

class BytesText {
 public:
  explicit BytesText(int fixed_bytes) : fixed_bytes_(fixed_bytes) {}

  std::string_view operator()(parquet::ByteArray value) const {
    return {reinterpret_cast<const char*>(value.ptr), value.len};
  }
  std::string_view operator()(parquet::FixedLenByteArray value) const {
    return {reinterpret_cast<const char*>(value.ptr), fixed_bytes_};
  }

 private:
  size_t fixed_bytes_;
};

class UuidText {
 public:
  std::string_view operator()(parquet::FixedLenByteArray value) {
    text_ = absl::BytesToHexString({reinterpret_cast<const char*>(value.ptr), 16});
    for (const int place : {8, 13, 18, 23}) text_.insert(place, "-");
    return text_;
  }

 private:
  std::string text_;
};

class DecimalText {
 public:
  DecimalText(int scale, int fixed_bytes) : scale_(scale), fixed_bytes_(fixed_bytes) {}

  std::string_view operator()(int64_t digits) { return Text(arrow::Decimal256(digits)); }
  std::string_view operator()(parquet::ByteArray value) {
    PARQUET_ASSIGN_OR_THROW(const auto digits, arrow::Decimal256::FromBigEndian(
                                                   value.ptr, static_cast<int32_t>(value.len)));
    return Text(digits);
  }
  std::string_view operator()(parquet::FixedLenByteArray value) {
    return (*this)(parquet::ByteArray(fixed_bytes_, value.ptr));
  }

 private:
  std::string_view Text(const arrow::Decimal256& digits) { return text_ = digits.ToString(scale_); }

  int scale_;
  uint32_t fixed_bytes_;
  std::string text_;
};

// Dates, times and timestamps, as Arrow's CSV writer has them.
template <typename ArrowType>
class TimeText {
 public:
  explicit TimeText(const arrow::DataType& type) : formatter_(&type) {}

  std::string_view operator()(typename ArrowType::c_type value) {
    formatter_(value, [this](std::string_view text) { text_ = text; });
    return text_;
  }
  std::string_view operator()(const parquet::Int96& value) {
    return (*this)(parquet::Int96GetNanoSeconds(value));
  }

 private:
  arrow::internal::StringFormatter<ArrowType> formatter_;
  std::string text_;
};

}  // namespace oarlock
