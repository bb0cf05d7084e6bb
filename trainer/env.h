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
  // The source will be asked for at most `steps` inputs.
  std::function<std::unique_ptr<InputSource>(InputReader, int64_t steps)> make_source;
  std::shared_ptr<IndexAhead> index_ahead;  // May be null.
};

}  // namespace oarlock
