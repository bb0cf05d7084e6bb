// Exported models. docs/internals/exports.md describes the format.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/storage.h"
#include "inference/stored_model.h"

namespace oarlock {

struct ExportOptions {
  pb::ExportedTable::Encoding encoding = pb::ExportedTable::FP32;
  // The most table weights that are held in memory at a time.
  size_t buffer_bytes = size_t{32} << 20;
  // It goes before the ending of each file's name: see base/folder_update.h.
  std::string name_tag;
  // By a join's name: the file of a newer side table. `warn` hears of its values that are not read.
  std::map<std::string, std::string> side_files;
  std::function<void(const std::string&)> warn = [](const std::string& /*text*/) {};
};

// Writes and syncs all files but the manifest, which it returns. They come from the latest
// checkpoint of a job, which may be running. After a failure, the caller removes what is in `dir`.
StatusOr<pb::Export> WriteExportFiles(Storage& storage, const std::string& job_dir,
                                      const std::string& dir, const ExportOptions& options);
// The content of the manifest's file.
std::string SealManifest(const pb::Export& manifest);

bool HoldsExport(Storage& storage, const std::string& dir);
StatusOr<pb::Export> ReadExport(Storage& storage, const std::string& dir);
// Its tables are MappedTables. If the export is replaced meanwhile, it opens the new one.
StatusOr<StoredModel> OpenExport(Storage& storage, const std::string& dir);
// The same for the files that `manifest` names, which need not have been published.
StatusOr<StoredModel> OpenExportFiles(Storage& storage, const std::string& dir,
                                      const pb::Export& manifest);
// Checks every checksum of a model that one of those two has opened.
Status VerifyExport(const StoredModel& model);

}  // namespace oarlock
