#include "engine/gpu_feeds.h"

#include <cstring>

namespace oarlock {
namespace {

size_t OffsetBytes(const LodLevel& level) { return (level.sequences + 1) * sizeof(int64_t); }

}  // namespace

size_t GpuFeeds::Place(const void* from, size_t bytes) {
  for (const Piece& piece : pieces_) {
    if (piece.from == from && piece.bytes == bytes) return piece.offset;
  }
  pieces_.push_back({from, bytes, bytes_});
  return std::exchange(bytes_, bytes_ + Device::Aligned(bytes));
}

Status GpuFeeds::Upload(const Batch& batch, Range rows) {
  using Kind = FeedSource::Kind;
  feeds_.clear();
  for (const Kind kind :
       {Kind::kLabel, Kind::kDense, Kind::kRowCount, Kind::kWeight, Kind::kRowSeeds}) {
    feeds_.push_back(feeder_.Feed({kind}, batch, rows));
  }
  for (int feature = 0; feature < std::ssize(batch.sparse); ++feature) {
    feeds_.push_back(feeder_.Feed({Kind::kSparse, feature}, batch, rows));
    const SparseValues& values = batch.sparse[feature];
    feeds_.push_back(values.values.size() == values.keys.size()
                         ? feeder_.Feed({Kind::kValues, feature}, batch, rows)
                         : Tensor{.shape = {0}});
  }
  pieces_.clear();
  bytes_ = 0;
  for (const Tensor& feed : feeds_) {
    Place(feed.data, feed.bytes());
    for (const LodLevel& level : feed.lod) Place(level.offsets, OffsetBytes(level));
  }
  OARLOCK_TRY(memory_.Fit(bytes_));
  for (const Piece& piece : pieces_) {
    if (piece.bytes > 0) std::memcpy(memory_.host<char>() + piece.offset, piece.from, piece.bytes);
  }
  char* device = memory_.device<char>();
  for (Tensor& feed : feeds_) {
    feed.data = device + Place(feed.data, feed.bytes());
    for (LodLevel& level : feed.lod) {
      level.offsets = reinterpret_cast<int64_t*>(device + Place(level.offsets, OffsetBytes(level)));
    }
  }
  return gpu_->copies().Copy(device, memory_.host(), bytes_);
}

}  // namespace oarlock
