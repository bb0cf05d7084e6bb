#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/status.h"
#include "base/thread_pool.h"

namespace oarlock {

class Stream;

// One rank's part in a sum. A trainer has one rank on the host, or one for each of its GPUs.
struct Summand {
  std::span<float> values;
  // For values on a GPU: the stream that they are ready on, and as much pinned memory.
  Stream* stream = nullptr;
  float* staging = nullptr;
};

// Adds up one trainer's ranks in their order, and returns the sum in host memory. That is the first
// rank's staging, or its values if they are on the host already. It waits for the ranks' streams.
StatusOr<std::span<float>> SumOnHost(std::span<const Summand> ranks);

// The values that all `ranks` have after a collective has finished, in host memory.
StatusOr<std::span<const float>> ReadOnHost(std::span<const Summand> ranks);

// Sums over all ranks of one term, in place. Every rank gets the same bits, and they do not depend
// on timing. A failed peer is kUnavailable, and ends the collective's use. Not thread-safe.
class Collective {
 public:
  virtual ~Collective() = default;

  // Says that these stretches of the values are ready, so that their sums can start. All trainers
  // must name the same stretches in the same order, and each value once before Finish.
  virtual Status Begin(std::span<const Summand> ranks, std::span<const Range> stretches) = 0;
  // After it, the sums are there for the host, or for later work on the ranks' streams.
  virtual Status Finish(std::span<const Summand> ranks) = 0;

  // Both steps, for values on the host.
  Status AllReduce(std::span<float> values);
};

// A collective that sums host memory, all in Finish. Values on GPUs go through their staging.
class HostCollective : public Collective {
 public:
  Status Begin(std::span<const Summand>, std::span<const Range>) final { return OkStatus(); }
  Status Finish(std::span<const Summand> ranks) override;

 private:
  virtual Status Sum(std::span<float> values) = 0;
};

// Has a function make the sum.
class CallbackCollective final : public HostCollective {
 public:
  explicit CallbackCollective(std::function<Status(std::span<float>)> sum) : sum_(std::move(sum)) {}

 private:
  Status Sum(std::span<float> values) override { return sum_(values); }

  std::function<Status(std::span<float>)> sum_;
};

// The collective of a trainer that is alone.
class SoloCollective final : public HostCollective {
 public:
  Status Finish(std::span<const Summand> ranks) override {
    return ranks.size() == 1 ? OkStatus() : HostCollective::Finish(ranks);
  }

 private:
  Status Sum(std::span<float> /*values*/) override { return OkStatus(); }
};

// The trainers of one term.
struct Group {
  int rank = 0;
  int size = 1;
  double timeout_seconds = 0;  // For a peer that should be in the same call.
  // A store that all trainers share. `get` waits until the key is set.
  std::function<Status(const std::string& key, const std::string& value)> set;
  std::function<StatusOr<std::string>(const std::string& key)> get;

  // The rest is for NCCL, which needs every rank on a GPU of its own. Otherwise `gpus` is 0.
  int gpus = 0;
  int first_gpu = 0;         // The rank of this trainer's first.
  double step_seconds = 0;   // From Begin to Finish.
  double abort_seconds = 0;  // For NCCL's abort. If it takes longer, the process ends.
  StillWanted wanted;        // Thread-safe.
};

// Listens on `host`. All trainers must call it.
StatusOr<std::unique_ptr<Collective>> ConnectGloo(const Group& group, const std::string& host);

}  // namespace oarlock
