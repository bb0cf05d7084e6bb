// A step's rows are parsed in parts, on several threads. Each thread then packs its part into the
// one block of memory that the device reads.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "data/batch.h"

namespace oarlock {

// A Batch whose arrays lie in `memory`. Copies share that memory.
struct PackedBatch {
  struct Sparse {
    std::span<uint64_t> keys;
    std::span<int64_t> offsets;
    std::span<float> values;
  };

  size_t rows() const { return origins.size(); }

  // Whole pages, so that a GPU can pin them. The next batch that is packed here uses them again,
  // unless it needs more.
  std::shared_ptr<std::byte> memory;
  size_t memory_bytes = 0;

  // In their order in memory. Each is aligned as a device aligns a tensor.
  std::span<RowOrigin> origins;
  std::span<uint64_t> groups;
  std::span<float> labels;
  std::span<float> dense;
  std::span<float> weights;
  std::span<uint64_t> row_seeds;
  std::vector<Sparse> sparse;

  std::vector<BadRow> bad_rows;
  std::vector<size_t> lane_ends;
  std::vector<int64_t> missing_rows;
};

// Runs of a batch's rows, in order. There is at least one, and all have the same features.
using BatchParts = std::span<const Batch* const>;

// Gives `packed` arrays that fit all of `parts`, and fills in what lies outside them.
void ArrangeBatch(BatchParts parts, PackedBatch& packed);

// Writes one part's rows to their places. Where positions[feature] is not empty, a key k of that
// feature is written as positions[feature][k]. Threads may pack different parts at once.
void PackPart(BatchParts parts, size_t index, std::span<const std::span<const uint32_t>> positions,
              const PackedBatch& packed);

}  // namespace oarlock
