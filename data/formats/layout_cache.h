#pragma once

#include <map>
#include <mutex>

#include "data/formats/layout.h"
#include "proto/data.pb.h"

namespace oarlock {

// The layouts of one list of labelled files, each found when it is first wanted. Thread-safe.
class LayoutCache {
 public:
  // The layout lasts as long as the cache.
  StatusOr<const Layout*> Of(const pb::Piece& piece, Storage& storage, const pb::DataConfig& data) {
    std::unique_lock lock(mutex_);
    if (const auto known = layouts_.find(piece.file()); known != layouts_.end())
      return &known->second;
    // A store may take long to answer, and other threads' files need not wait for it.
    lock.unlock();
    OARLOCK_ASSIGN(Layout layout, FindLayout(storage, piece.path(), data, Labels::kRequired));
    lock.lock();
    return &layouts_.try_emplace(piece.file(), std::move(layout)).first->second;
  }

 private:
  std::mutex mutex_;
  std::map<int32_t, Layout> layouts_;  // By file. Guarded by mutex_.
};

}  // namespace oarlock
