// Where the value of an omitted key comes from: a stored job, or else the key's default.
#pragma once

#include "settings/key.h"

namespace oarlock {

// A job that the one being loaded goes on from.
struct StoredJob {
  const pb::Job& job;
  bool is_resumed;  // Otherwise it is the parent of a warm start.
};

// Gives each omitted key its stored value, if the key is declared as inherited, or if the job is
// resumed and the key is fixed. It leaves the features alone. `job` has the marks of given.h.
void Inherit(const StoredJob& stored, pb::Job& job);
// The same for the keys of each feature that the stored job has too.
void InheritFeatures(const StoredJob& stored, pb::Job& job);

// And for those of each join.
void InheritJoins(const StoredJob& stored, pb::DataConfig& data);

// Sets each omitted key that has a default, unless the key is ruled or lacks what it needs.
void WriteOutDefaults(pb::Job& job);

// The same for one key, even a ruled one.
void WriteOutDefault(Section& section, const KeyField& key);

// The data section without the keys that are no part of a model's recipe.
pb::DataConfig RecipeOf(pb::DataConfig data);

}  // namespace oarlock
