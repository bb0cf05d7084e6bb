#pragma once

#include <deque>

#include "data/features/id_set.h"
#include "data/order/lane_reader.h"
#include "engine/step/input_planner.h"

namespace oarlock {

// Reads a trainer's rows of a step, and makes them its input. The lanes are cut into runs, and each
// run is one task of a thread pool: it reads, parses and hashes its rows, and finds their distinct
// keys. The number of threads changes only the order of the input's keys.
//
// Not thread-safe. After an error it is of no more use.
class StepReader {
 public:
  // The pointers must outlive the reader. The pool's threads may call `deal` at once.
  // `options.ids` is changed only on the thread that calls Read.
  StepReader(LaneReader::Options options, Storage* storage, const LaneReader::DealFunction& deal,
             const ModelPlan* plan, const TabletMap& tablets, ThreadPool* pool);

  // If several lanes fail, the error is that of the first.
  Status Read(int64_t step, StepInput& input);

 private:
  struct alignas(64) LaneRun {
    LaneRun(LaneReader::Options options, Storage* storage, const LaneReader::DealFunction& deal);

    IdSet new_ids;
    LaneReader reader;
    Status status;
  };

  ThreadPool* pool_;
  IdSet* ids_;
  std::vector<Range> lanes_of_runs_;
  std::deque<LaneRun> runs_;
  InputPlanner planner_;
};

}  // namespace oarlock
