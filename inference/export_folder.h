// Replacing the export in a folder that others read, with nothing but rename and link.
//
// The files of an export that replaces another have a tag in their names, as in
// table0-5f3a09c1.keys. So both exports lie in the folder, and the manifest says which one counts.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace oarlock {

// For ExportOptions::name_tag.
std::string NewNameTag();

// The names in the export's folder that no export put there.
StatusOr<std::vector<std::string>> FilesBesideExport(const std::string& dir);

// Moves the export in `staged`, whose names are tagged, into `dir` on the same file system. At any
// moment, and after any failure, `dir` holds the old model or the new one, whole. So do its
// model.pdmodel and model.pdiparams, if both are there. The replaced model's files stay until the
// next call, and for as long as a MappedFile has them.
Status ReplaceExport(const std::string& staged, const std::string& dir);

}  // namespace oarlock
