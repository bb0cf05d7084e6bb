// The texts that keys were made from, for features with keep_ids. They lie in parts of their own,
// which a manifest names, and are no part of the model. Some may belong to no row.
#pragma once

#include <absl/functional/function_ref.h>

#include "base/storage.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

Status WriteIdPart(Storage& storage, const std::string& checkpoint_dir, const std::string& name,
                   const pb::Ids& ids);
// kDataLoss if it is damaged or missing.
StatusOr<pb::Ids> ReadIdPart(Storage& storage, const std::string& checkpoint_dir,
                             const std::string& name);

// All of a checkpoint's, a part at a time. Each key comes once.
Status ReadIds(Storage& storage, const std::string& checkpoint_dir, const pb::Manifest& manifest,
               absl::FunctionRef<void(const pb::Ids&)> take);

inline bool IsWellFormed(const pb::Ids& ids) {
  return ids.features_size() == ids.keys_size() && ids.texts_size() == ids.keys_size();
}

}  // namespace oarlock
