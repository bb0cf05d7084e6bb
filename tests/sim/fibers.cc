#include "tests/sim/fibers.h"

#include <algorithm>

namespace oarlock {
namespace {

// makecontext cannot pass a pointer.
thread_local Fibers* entering = nullptr;

}  // namespace

void Fibers::Enter() {
  Fiber& fiber = *entering->running_;
  fiber.body();
  fiber.ended = true;
}

void Fibers::Spawn(std::function<void()> body) {
  Fiber& fiber = *fibers_.emplace_back(std::make_unique<Fiber>());
  fiber.body = std::move(body);
  fiber.wake_seconds = now_seconds_;
  getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
  fiber.context.uc_link = &scheduler_;
  makecontext(&fiber.context, Enter, 0);
}

bool Fibers::Run(double deadline_seconds) {
  while (!fibers_.empty() && now_seconds_ < deadline_seconds) {
    running_ = std::ranges::min_element(fibers_, {}, &Fiber::wake_seconds)->get();
    now_seconds_ = running_->wake_seconds;
    entering = this;
    swapcontext(&scheduler_, &running_->context);
    std::erase_if(fibers_, [](const auto& fiber) { return fiber->ended; });
  }
  return fibers_.empty();
}

void Fibers::Sleep(double seconds) {
  running_->wake_seconds = now_seconds_ + seconds + random_.Uniform(0, 0.004F);
  swapcontext(&running_->context, &scheduler_);
}

}  // namespace oarlock
