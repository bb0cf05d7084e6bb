#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/clock.h"
#include "engine/step/replica.h"
#include "rpc/table_calls.h"
#include "trainer/index_ahead.h"
#include "trainer/input_source.h"

namespace oarlock {

// Whether the pservers add up the dense gradients, in the call that they get anyway. That saves the
// round trips of an all-reduce, but all of the traffic may meet in one pserver. The two ways round
// differently, so the choice may not depend on the number of pservers.
inline bool PserversSumDense(size_t floats, int trainers) {
  // Less than the rows that a trainer usually pushes, or 16 MiB from all trainers together.
  return floats <= size_t{1} << 16 || floats * trainers <= size_t{1} << 22;
}

// All that a trainer needs from outside. Real processes and a simulation differ only in this.
struct TrainerEnv {
  const OpRegistry* ops = nullptr;
  Storage* storage = nullptr;
  Clock* clock = nullptr;
  ThreadPool* pool = nullptr;
  std::string index_cache_dir;
  std::function<StatusOr<std::unique_ptr<Replica>>(const ModelPlan*, DenseState,
                                                   const pb::TrainConfig&)>
      make_replica;
  std::function<std::unique_ptr<TableTransport>(const pb::LoadTask&, StillWanted)> connect_tables;
  std::function<StatusOr<std::unique_ptr<Collective>>(const Group&)> connect_group;
  std::function<bool(size_t floats, int trainers)> pservers_sum_dense = PserversSumDense;
  // The source will be asked for at most `steps` inputs.
  std::function<std::unique_ptr<InputSource>(InputReader, int64_t steps)> make_source;
  std::shared_ptr<IndexAhead> index_ahead;  // May be null.
};

}  // namespace oarlock
