#pragma once

#include <functional>

#include "rpc/collective.h"

namespace oarlock {

// Hands the values, on the host, to a function that stands in for the other trainers.
class CallbackCollective final : public HostCollective {
 public:
  explicit CallbackCollective(std::function<Status(std::span<float>)> sum) : sum_(std::move(sum)) {}

 private:
  Status Sum(std::span<float> values) override { return sum_(values); }

  std::function<Status(std::span<float>)> sum_;
};

}  // namespace oarlock
