#include "engine/gpu/gpu_feeder.h"

#include <cstring>

namespace oarlock {

void GpuFeeder::ListFeeds(const PackedBatch& batch, Range rows) {
  using Kind = FeedSource::Kind;
  feeds_.clear();
  for (const Kind kind :
       {Kind::kLabel, Kind::kDense, Kind::kRowCount, Kind::kWeight, Kind::kRowSeeds}) {
    feeds_.push_back(host_.View({kind}, batch, rows));
  }
  for (int feature = 0; feature < std::ssize(batch.sparse); ++feature) {
    feeds_.push_back(host_.View({Kind::kSparse, feature}, batch, rows));
    const PackedBatch::Sparse& values = batch.sparse[feature];
    feeds_.push_back(values.values.size() == values.keys.size()
                         ? host_.View({Kind::kValues, feature}, batch, rows)
                         : Tensor{.shape = {0}});
  }
}

template <typename Visit>
void GpuFeeder::ForEachArray(Visit visit) {
  for (Tensor& feed : feeds_) {
    if (feed.bytes() > 0) visit(feed.data, feed.bytes());
    for (LodLevel& level : feed.lod) visit(level.offsets, (level.sequences + 1) * sizeof(int64_t));
  }
}

std::vector<GpuFeeder::Piece> GpuFeeder::PlaceArrays(const PackedBatch& batch, bool in_batch) {
  std::vector<Piece> pieces;
  ForEachArray([&](const void* array, size_t bytes) {
    const size_t from_start =
        reinterpret_cast<uintptr_t>(array) - reinterpret_cast<uintptr_t>(batch.memory.get());
    if ((from_start < batch.memory_bytes) != in_batch) return;
    if (!offsets_.try_emplace(array, bytes_).second) return;
    // Each starts aligned, as a library may choose its algorithm by the alignment.
    const Piece piece{static_cast<const std::byte*>(array), bytes,
                      std::exchange(bytes_, bytes_ + Device::Aligned(bytes))};
    if (in_batch && !pieces.empty() &&
        piece.from == pieces.back().from + (piece.offset - pieces.back().offset)) {
      pieces.back().bytes = piece.offset + bytes - pieces.back().offset;
    } else {
      pieces.push_back(piece);
    }
  });
  return pieces;
}

Status GpuFeeder::Stage(const PackedBatch& batch, Range rows) {
  ListFeeds(batch, rows);
  offsets_.clear();
  bytes_ = 0;
  const std::vector<Piece> made = PlaceArrays(batch, /*in_batch=*/false);
  const size_t made_bytes = bytes_;
  const std::vector<Piece> packed = PlaceArrays(batch, /*in_batch=*/true);
  OARLOCK_TRY(memory_.Fit(bytes_));
  OARLOCK_TRY(staging_.Fit(made_bytes));

  std::byte* device = memory_.get<std::byte>();
  for (const Piece& piece : made)
    std::memcpy(staging_.get<std::byte>() + piece.offset, piece.from, piece.bytes);
  OARLOCK_TRY(gpu_->copies().Copy(device, staging_.get(), made_bytes));
  for (const Piece& piece : packed) {
    OARLOCK_TRY(gpu_->copies().Copy(device + piece.offset, piece.from, piece.bytes));
  }
  ForEachArray([&]<typename T>(T*& array, size_t) {
    array = reinterpret_cast<T*>(device + offsets_.at(array));
  });
  for (Tensor& feed : feeds_) {
    if (feed.bytes() == 0) feed.data = device;
  }
  return OkStatus();
}

Status GpuFeeder::Feed(std::span<const FeedSource> sources, Executor& executor) {
  for (size_t i = 0; i < sources.size(); ++i) {
    const auto [kind, feature] = sources[i];
    executor.feed(i) = feeds_[static_cast<size_t>(kind) + 2 * static_cast<size_t>(feature)];
  }
  return gpu_->compute().After(gpu_->copies());
}

}  // namespace oarlock
