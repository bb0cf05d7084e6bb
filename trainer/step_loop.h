#pragma once

#include "engine/step/coverage_counter.h"
#include "rpc/member.h"

namespace oarlock {

// How a trainer makes the steps of one term, as pserver/steps.h is how a pserver does. It owns the
// links to the other members, and the reading of the training rows. Not thread-safe.
//
// After an error the replica has only whole steps, but the loop may be of no more use. kOutOfRange
// means that a loss or gradient was not finite, and that no process applies that step.
class StepLoop {
 public:
  virtual ~StepLoop() = default;

  // Makes steps until the train task is done, and publishes its progress after each.
  virtual Status Train(const pb::Task& task, Member& member) = 0;
  // Outside any step: gives the replica the present weights that it needs to predict `input`.
  virtual Status Lookup(const StepInput& input, HasRows& has_rows) = 0;
  // Closes the links, which frees peers that wait on them. Unlike the destructor, it does not wait
  // for a read to end. Nothing else may be called afterwards.
  virtual void Disconnect() = 0;
};

}  // namespace oarlock
