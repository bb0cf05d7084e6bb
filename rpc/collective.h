#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/status.h"

namespace oarlock {

// Sums over all trainers of one term. A failed peer is kUnavailable, and ends the collective's use.
class Collective {
 public:
  virtual ~Collective() = default;
  // Every rank gets the same bits, and they do not depend on timing.
  virtual Status AllReduce(std::span<float> values) = 0;
};

// The collective of a trainer that is alone.
class SoloCollective final : public Collective {
 public:
  Status AllReduce(std::span<float> /*values*/) override { return OkStatus(); }
};

struct Group {
  int rank = 0;
  int size = 1;
  size_t floats = 0;  // In every all-reduce.
  double timeout_seconds = 0;
  // A store that all ranks share. `get` waits until the key is set.
  std::function<Status(const std::string& key, const std::string& value)> set;
  std::function<StatusOr<std::string>(const std::string& key)> get;
};

// Listens on `host`. All ranks must call it.
StatusOr<std::unique_ptr<Collective>> ConnectGloo(const Group& group, const std::string& host);

}  // namespace oarlock
