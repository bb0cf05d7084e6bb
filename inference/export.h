// Exported models. docs/serving.md describes the format.
#pragma once

#include <string>

#include "base/storage.h"
#include "inference/stored_model.h"

namespace oarlock {

struct ExportOptions {
  pb::ExportedTable::Encoding encoding = pb::ExportedTable::FP32;
  // The most table weights that are held in memory at a time.
  size_t buffer_bytes = size_t{32} << 20;
  // It goes before the ending of each file's name: see export_folder.h.
  std::string name_tag;
};

// From the latest checkpoint of a job, which may be running, into the empty or absent folder `dir`.
// The manifest is written last, and all is synced.
StatusOr<pb::Export> WriteExport(Storage& storage, const std::string& job_dir,
                                 const std::string& dir, const ExportOptions& options);

bool HoldsExport(const std::string& dir);
StatusOr<pb::Export> ReadExport(const std::string& dir);
// Its tables are MappedTables. If the export is replaced meanwhile, it opens the new one.
StatusOr<StoredModel> OpenExport(const std::string& dir);
// Checks every checksum.
Status VerifyExport(const std::string& dir);

}  // namespace oarlock
