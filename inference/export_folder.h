// Putting an export in a folder that others read, in the place of the one that may be there.
#pragma once

#include <string>
#include <vector>

#include "base/folder_update.h"
#include "proto/export.pb.h"

namespace oarlock {

// Whether a first export may go into the folder: it holds nothing, or only what an export that was
// killed has staged in it.
StatusOr<bool> IsVacant(Storage& storage, const std::string& dir);

// The names in the export's folder that no export put there. An error if it holds no export.
StatusOr<std::vector<std::string>> FilesBesideExport(Storage& storage, const std::string& dir);

// Commits `update`, in which the files of `manifest` are staged. At any moment, and after any
// failure, the folder holds the old model or the new one, whole. So do its model.pdmodel and
// model.pdiparams, if both are there. The replaced model's files stay until the next export, and
// for as long as they are in use.
Status PublishExport(Storage& storage, FolderUpdate& update, const pb::Export& manifest);

}  // namespace oarlock
