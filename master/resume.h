// What must still be there for a job to resume. settings/resume.h compares its settings.
#pragma once

#include <string>

#include "base/storage.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// A Mistake unless the file holds the rows that it held when the job was created.
Status CheckSameFile(const pb::DataFile& saved, const pb::DataFile& now);

// kDataLoss if the manifest keeps a best model that lacks a part.
Status CheckBestModel(Storage& storage, const std::string& checkpoint_dir,
                      const pb::Manifest& manifest);

}  // namespace oarlock
