#pragma once

#include <google/protobuf/text_format.h>

#include "engine/plan/lane_tree.h"
#include "kernels/registry.h"
#include "models/zoo.h"
#include "proto/master.pb.h"
#include "table/tablet_map.h"
#include "tests/support/check.h"

namespace oarlock {

// For the only pserver of a new job with the features "a" and "b". `job_text` is protobuf text.
inline pb::Task PserverLoadTask(const std::string& job_text, int trainers) {
  pb::Task task;
  pb::LoadTask& load = *task.mutable_load();
  load.set_trainers(trainers);
  for (const int lanes : Branches(16, trainers)) load.add_lane_counts(lanes);
  load.add_pservers();
  *load.mutable_tablets() = DealTablets(1);
  pb::Job& job = *load.mutable_manifest()->mutable_job();
  OARLOCK_CHECK(google::protobuf::TextFormat::ParseFromString(job_text, &job));
  for (const char* name : {"a", "b"}) job.mutable_data()->add_sparse()->set_name(name);
  *load.mutable_manifest()->mutable_model() = Must(BuildModel(BuiltinOps(), job));
  return task;
}

}  // namespace oarlock
