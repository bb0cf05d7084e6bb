#pragma once

#include <span>
#include <vector>

#include "pserver/sender_sum.h"
#include "rpc/table_calls.h"
#include "table/table.h"

namespace oarlock {

// One table's two steps under way in sync training: the open step, whose rows the trainers hold,
// and the announced step, of which only the keys are known.
//
// A round calls Sum and ApplyWanted if the trainers push, Answer if they pull, and then Advance.
// ApplyRest must follow ApplyWanted before the next Sum or Pair, and before Answer unless the steps
// were paired. Not thread-safe.
class TablePipeline {
 public:
  // Each sender's part of a round.
  using Parts = std::span<const StepCall::Table* const>;

  // The pointers must outlive it.
  TablePipeline(Table* table, int senders, const MergedKeys::FeatureOrder* features,
                ThreadPool* pool);

  // Whether the arrays of a sender's call suit the keys that it has given.
  Status CheckFits(const StepCall& call, const StepCall::Table& part, int sender) const;

  // Between rounds, these two do work of the next. Pair reads the announced keys that the open step
  // does not have, which needs a step that removes no row. Both steps must have been merged.
  void MergeAnnounced();
  bool has_merged_open() const { return open_.is_merged; }
  Status Pair();

  // Returns whether the sum is finite.
  bool Sum(Parts parts, SenderSum& summer);
  // Applies the open step: all of it or, after Pair, only the keys that the announced step has too.
  Status ApplyWanted(const Update& update);
  Status ApplyRest();
  // Gives the announced step's rows. `is_paired` says that Pair and ApplyWanted came before.
  Status Answer(Parts parts, bool is_paired);
  // The announced step becomes the open one, and the keys of `parts` are announced.
  void Advance(Parts parts);

 private:
  struct Step {
    // A single sender's keys need no merging, unless the step is to be paired.
    Keys& distinct() { return is_merged ? merged.laid() : senders[0]; }

    std::vector<Keys> senders;
    MergedKeys merged;
    bool is_merged = false;
  };

  Status ReadAll(std::span<float> weights);
  Status ApplyPart(Range range);

  Table* table_;
  const MergedKeys::FeatureOrder* features_;
  ThreadPool* pool_;
  Step open_;
  Step announced_;
  size_t wanted_ = SIZE_MAX;    // The open step's first keys, which ApplyWanted takes.
  std::vector<float> weights_;  // Of the announced step.

  // Of the step that is being applied.
  Update update_;
  std::vector<float> sums_;
  const float* gradients_ = nullptr;
  Keys applying_;
  size_t applied_ = 0;
};

}  // namespace oarlock
