// The model that a job file asks for.
#pragma once

#include "base/storage.h"
#include "framework/op.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// A built-in one, or the part of model.program that training needs, seeded by train.seed. `saved`
// is the checkpoint that the job resumes from, or null: its model must be the same, and stands in
// for a program whose folder is gone.
StatusOr<pb::Model> ModelOfJob(const OpRegistry& ops, Storage& storage, const pb::Job& job,
                               const pb::Manifest* saved);

StatusOr<pb::Model> BuiltInModelOfJob(const OpRegistry& ops, const pb::Job& job);

}  // namespace oarlock
