#pragma once

#include <array>
#include <functional>
#include <memory>

#include "base/status.h"
#include "engine/step/step_input.h"

namespace oarlock {

// Fills the next step's input.
using InputReader = std::function<Status(StepInput&)>;

// Hands out a reader's inputs in order, and owns them. One thread calls it.
class InputSource {
 public:
  static constexpr int kMostPeeked = 2;

  virtual ~InputSource() = default;
  // The input lasts until the next call of Next. After an error, the source is of no more use.
  virtual StatusOr<const StepInput*> Next() = 0;
  // What the `count`th call of Next from now will give. Null if that will be an error.
  virtual const StepInput* Peek(int count) = 0;
  // While this is on, a source that reads ahead stays one input short. So the read that a call of
  // Next makes room for starts only when this is turned off.
  virtual void HoldBack(bool /*on*/) {}
};

// Reads when asked, on the caller's thread.
class DirectInput final : public InputSource {
 public:
  explicit DirectInput(InputReader read) : read_(std::move(read)) {}

  StatusOr<const StepInput*> Next() override {
    const StepInput* input = Peek(1);
    if (input == nullptr) return error_;
    ++taken_;
    return input;
  }

  const StepInput* Peek(int count) override {
    while (error_.ok() && filled_ < taken_ + count) {
      error_ = read_(slots_[filled_ % slots_.size()]);
      filled_ += error_.ok() ? 1 : 0;
    }
    return filled_ < taken_ + count ? nullptr : &slots_[(taken_ + count - 1) % slots_.size()];
  }

 private:
  InputReader read_;
  std::array<StepInput, 1 + kMostPeeked> slots_;
  size_t filled_ = 0;
  size_t taken_ = 0;
  Status error_;  // Of input number filled_.
};

}  // namespace oarlock
