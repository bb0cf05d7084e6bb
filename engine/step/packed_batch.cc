#include "engine/step/packed_batch.h"

#include <algorithm>
#include <functional>
#include <new>

#include "framework/device.h"

namespace oarlock {
namespace {

constexpr size_t kPageBytes = size_t{64} << 10;  // The largest that Linux uses by default.

// The summed sizes of one array of each part.
template <typename Array>
size_t SizeIn(BatchParts parts, Array array) {
  size_t size = 0;
  for (const Batch* part : parts) size += std::invoke(array, *part).size();
  return size;
}

// In GCC 12, std::ranges::copy from a constant array is a slow loop, and no memmove.
template <typename T>
void CopyTo(const std::vector<T>& from, T* to) {
  std::copy_n(from.data(), from.size(), to);
}

template <typename Member>
auto OfFeature(size_t feature, Member member) {
  return [=](const Batch& part) -> const auto& { return part.sparse[feature].*member; };
}

// Lays the arrays out in the memory that `packed` has, and returns the bytes that they need. If
// they need more, the arrays are of no use.
size_t PlaceArrays(BatchParts parts, PackedBatch& packed) {
  size_t bytes = 0;
  const auto place = [&]<typename T>(std::span<T>& array, size_t size) {
    array = {};
    if (size == 0) return;
    const size_t begin = std::exchange(bytes, bytes + Device::Aligned(size * sizeof(T)));
    if (bytes > packed.memory_bytes) return;
    array = {reinterpret_cast<T*>(packed.memory.get() + begin), size};
  };
  const size_t rows = SizeIn(parts, &Batch::origins);
  place(packed.origins, rows);
  place(packed.groups, SizeIn(parts, &Batch::groups));
  place(packed.labels, SizeIn(parts, &Batch::labels));
  place(packed.dense, SizeIn(parts, &Batch::dense));
  place(packed.weights, SizeIn(parts, &Batch::weights));
  place(packed.row_seeds, SizeIn(parts, &Batch::row_seeds));
  packed.sparse.resize(parts[0]->sparse.size());
  for (size_t feature = 0; feature < packed.sparse.size(); ++feature) {
    auto& [keys, offsets, values] = packed.sparse[feature];
    place(keys, SizeIn(parts, OfFeature(feature, &SparseValues::keys)));
    place(offsets, SizeIn(parts, OfFeature(feature, &SparseValues::offsets)) > 0 ? rows + 1 : 0);
    place(values, SizeIn(parts, OfFeature(feature, &SparseValues::values)));
    if (!offsets.empty()) offsets[0] = 0;
  }
  return bytes;
}

void Reserve(size_t bytes, PackedBatch& packed) {
  constexpr std::align_val_t kAlignment{kPageBytes};
  // Ragged batches vary in size.
  packed.memory_bytes = (bytes + bytes / 4 + kPageBytes - 1) / kPageBytes * kPageBytes;
  packed.memory.reset();
  packed.memory.reset(static_cast<std::byte*>(::operator new(packed.memory_bytes, kAlignment)),
                      [](std::byte* memory) { ::operator delete(memory, kAlignment); });
}

}  // namespace

void ArrangeBatch(BatchParts parts, PackedBatch& packed) {
  if (const size_t bytes = PlaceArrays(parts, packed); bytes > packed.memory_bytes) {
    Reserve(bytes, packed);
    PlaceArrays(parts, packed);
  }
  packed.bad_rows.clear();
  packed.lane_ends.clear();
  packed.missing_rows.assign(parts[0]->missing_rows.size(), 0);
  size_t first_row = 0;
  for (const Batch* part : parts) {
    for (const BadRow& row : part->bad_rows)
      packed.bad_rows.emplace_back(row).good_rows_before += first_row;
    for (const size_t end : part->lane_ends) packed.lane_ends.push_back(first_row + end);
    std::ranges::transform(part->missing_rows, packed.missing_rows, packed.missing_rows.begin(),
                           std::plus());
    first_row += part->rows();
  }
}

void PackPart(BatchParts parts, size_t index, std::span<const std::span<const uint32_t>> positions,
              const PackedBatch& packed) {
  const Batch& part = *parts[index];
  const BatchParts earlier = parts.first(index);
  const auto copy = [&](auto array, auto to) {
    CopyTo(std::invoke(array, part), to.data() + SizeIn(earlier, array));
  };
  copy(&Batch::origins, packed.origins);
  copy(&Batch::groups, packed.groups);
  copy(&Batch::labels, packed.labels);
  copy(&Batch::dense, packed.dense);
  copy(&Batch::weights, packed.weights);
  copy(&Batch::row_seeds, packed.row_seeds);
  const size_t first_row = SizeIn(earlier, &Batch::origins);
  for (size_t feature = 0; feature < packed.sparse.size(); ++feature) {
    const SparseValues& from = part.sparse[feature];
    const PackedBatch::Sparse& to = packed.sparse[feature];
    copy(OfFeature(feature, &SparseValues::values), to.values);
    const size_t first_key = SizeIn(earlier, OfFeature(feature, &SparseValues::keys));
    if (const std::span position = positions[feature]; position.empty()) {
      CopyTo(from.keys, to.keys.data() + first_key);
    } else {
      std::ranges::transform(from.keys, to.keys.begin() + first_key,
                             [position](uint64_t key) { return position[key]; });
    }
    if (to.offsets.empty()) continue;
    for (size_t end = 1; end <= part.rows(); ++end) {
      to.offsets[first_row + end] = first_key + (from.offsets.empty() ? end : from.offsets[end]);
    }
  }
}

}  // namespace oarlock
