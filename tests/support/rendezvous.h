#pragma once

#include <condition_variable>
#include <map>
#include <mutex>

#include "rpc/collective.h"

namespace oarlock {

// The store through which threads that play trainers find each other.
class Rendezvous {
 public:
  Group Join(int rank, int size) {
    const auto set = [this](const std::string& key, const std::string& value) {
      const std::scoped_lock lock(mutex_);
      store_[key] = value;
      changed_.notify_all();
      return OkStatus();
    };
    const auto get = [this](const std::string& key) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return store_.contains(key); });
      return store_[key];
    };
    return {.rank = rank,
            .size = size,
            .timeout_seconds = 30,
            .set = set,
            .get = get,
            .step_seconds = 60,
            .abort_seconds = 90,
            .wanted = [] { return OkStatus(); }};
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> store_;
};

}  // namespace oarlock
