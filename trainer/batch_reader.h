#pragma once

#include "engine/step/step_reader.h"
#include "rpc/member.h"
#include "trainer/input_source.h"

namespace oarlock {

// Reads the rows that the master deals to some lanes, as StepReader does. In training, it tells the
// master of new ids before it hands the rows on, so that no checkpoint has a row without its id.
// Not thread-safe. After an error it is of no more use.
class BatchReader {
 public:
  BatchReader(LaneReader::Options options, Storage* storage, const ModelPlan* plan,
              const TabletMap& tablets, ThreadPool* pool, pb::Split split, Member* member);

  Status Read(int64_t step, StepInput& input);

 private:
  IdSet ids_;
  StepReader steps_;
  Member* member_;
};

// The steps from `first` on.
InputReader ReadInTurn(std::shared_ptr<BatchReader> reader, int64_t first);

// Also tells the master of the bad rows of the steps before `end_step`, before it hands them on. So
// the master knows of them whichever trainer lives to end the step.
InputReader TellingOfBadRows(InputReader read, Member* member, int64_t view, int64_t end_step);

// The batches that the master leases for async training, until it has none.
InputReader ReadLeased(std::shared_ptr<BatchReader> reader, Member* member, int64_t task);

}  // namespace oarlock
