#pragma once

#include "pserver/keys.h"
#include "pserver/parameters.h"
#include "pserver/steps.h"

namespace oarlock {

// No call waits for another. Each trainer has one attempt at a time: a pull, and a push that is
// only staged. When all pservers have staged it, the master grants it a step of the job, or does
// not. The trainer's next pull brings that word; if it never comes, the master's next task does.
class AsyncSteps final : public Steps {
 public:
  // `owned`, which must have its dense share, and `pool` must outlive it.
  AsyncSteps(OwnedParameters* owned, ThreadPool* pool, int senders)
      : owned_(owned), pool_(pool), attempts_(senders) {}

  void Submit(CallEnvelope* envelope) override;
  Status ComeTo(int64_t steps, const Grants& grants) override;

 private:
  struct Attempt {
    int64_t number = -1;
    std::vector<Keys> keys;                     // By table.
    std::vector<std::vector<float>> gradients;  // By table.
    std::vector<float> dense_gradients;
    int64_t rows = 0;
    bool staged = false;
    bool committed = false;
  };

  Status Pull(PullCall& pull, Attempt& attempt);
  static Status Push(const PushCall& push, Attempt& attempt);
  // Makes the attempt step `step` of the job. Does nothing unless it has that number and is staged.
  Status Commit(Attempt& attempt, int64_t number, int64_t step);
  Status Apply(Attempt& attempt, int64_t step);

  OwnedParameters* owned_;
  ThreadPool* pool_;
  std::vector<Attempt> attempts_;  // By sender.
};

}  // namespace oarlock
