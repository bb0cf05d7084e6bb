// The built-in models. They are only builders of programs: no other code knows them by name.
#pragma once

#include <set>
#include <string>

#include "framework/op.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// The forward program of `job.model` over the columns of `job.data`, and its startup program.
StatusOr<pb::Model> BuildModel(const OpRegistry& registry, const pb::Job& job);

// Which of the model section's keys that not every type takes, such as "dropout", this one does.
StatusOr<std::set<std::string>> NetworkKeys(const std::string& type);

// False for a type that does not exist.
bool HasHiddenLayers(const std::string& type);

// For people: the type, or the program's folder.
inline std::string ModelName(const pb::Job& job) {
  return job.model().has_program() ? "program " + job.model().program() : job.model().type();
}

}  // namespace oarlock
