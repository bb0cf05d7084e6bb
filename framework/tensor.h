// The values that ops read and write. They are views: an arena or the caller owns the memory.
#pragma once

#include <cstdint>
#include <string>

#include <absl/container/inlined_vector.h>

namespace oarlock {

// The numbers of these two enums are those of the program's VarType.
enum class DataType : uint8_t { kBool, kInt16, kInt32, kInt64, kFloat16, kFloat32, kFloat64 };
enum class VarKind : uint8_t { kLodTensor = 7, kSelectedRows = 8 };

size_t SizeOf(DataType type);
const char* NameOf(DataType type);

// While a program is built, a size that only a run will tell.
constexpr int64_t kUnknown = -1;

using Shape = absl::InlinedVector<int64_t, 6>;

// The product of shape[begin, end), or kUnknown.
int64_t Product(const Shape& shape, size_t begin = 0, size_t end = SIZE_MAX);
std::string ToString(const Shape& shape);

// One level of detail: sequence i is rows [offsets[i], offsets[i + 1]).
struct LodLevel {
  const int64_t* offsets = nullptr;
  int64_t sequences = kUnknown;
};

// A row-major tensor with levels of detail, or selected rows: row i of the values is then row
// row_ids[i] of a matrix of `height` rows, and rows with the same id add up. All pointers are to
// the memory of the device that runs the program.
struct Tensor {
  VarKind kind = VarKind::kLodTensor;
  DataType type = DataType::kFloat32;
  Shape shape;
  absl::InlinedVector<LodLevel, 2> lod;
  void* data = nullptr;
  int64_t* row_ids = nullptr;
  int64_t height = 0;

  static Tensor View(const float* values, Shape shape);
  static Tensor View(const int64_t* values, Shape shape);

  int64_t size() const { return Product(shape); }
  size_t bytes() const { return size() * SizeOf(type); }
  float* floats() const { return static_cast<float*>(data); }
  int64_t* ints() const { return static_cast<int64_t*>(data); }

  // Takes on all of `other` but its memory.
  void ShapeLike(const Tensor& other);
  // Becomes a plain float tensor.
  void SetFloats(Shape new_shape);
};

}  // namespace oarlock
