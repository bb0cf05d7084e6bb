#pragma once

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
  virtual ~InputSource() = default;
  // The input lasts until the next call. After an error, the source is of no more use.
  virtual StatusOr<const StepInput*> Next() = 0;
  // While this is on, a source that reads ahead stays one input short. So the read that a call of
  // Next makes room for starts only when this is turned off.
  virtual void HoldBack(bool /*on*/) {}
};

// Reads when asked, on the caller's thread.
class DirectInput final : public InputSource {
 public:
  explicit DirectInput(InputReader read) : read_(std::move(read)) {}

  StatusOr<const StepInput*> Next() override {
    OARLOCK_TRY(read_(input_));
    return &input_;
  }

 private:
  InputReader read_;
  StepInput input_;
};

}  // namespace oarlock
