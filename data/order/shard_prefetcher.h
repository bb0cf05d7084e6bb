#pragma once

#include <future>

#include "data/order/shard_reader.h"
#include "data/order/stored_layout.h"

namespace oarlock {

// Reads one lane's shards from a store whose answers take long, each on a thread while the one
// before is in use. Not thread-safe.
class ShardPrefetcher {
 public:
  explicit ShardPrefetcher(Storage* storage) : reader_(storage) {}

  // Waits for the shard that was last started. Its records are valid until the next Start.
  StatusOr<ShardReader*> Take() {
    OARLOCK_TRY(read_.get());
    return &reader_;
  }

  // Does nothing if that shard is under way.
  void Start(const pb::Piece& piece) {
    if (read_.valid()) {
      if (piece_.file() == piece.file() && piece_.shard().locator() == piece.shard().locator())
        return;
      read_.wait();
    }
    piece_ = piece;
    read_ = std::async(std::launch::async, [this]() -> Status {
      OARLOCK_ASSIGN(const Layout layout, LoadLayout(piece_.layout()));
      return reader_.Read(piece_.path(), piece_.shard(), layout);
    });
  }

 private:
  ShardReader reader_;
  pb::Piece piece_;
  std::future<Status> read_;  // It goes first, and waits for its thread.
};

}  // namespace oarlock
