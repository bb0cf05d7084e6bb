// What may differ between a job's checkpoint and the run that resumes it.
#pragma once

#include <string>
#include <vector>

#include "base/storage.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// A Mistake that lists each setting that would make `job` another model than `saved`.
Status CheckSameJob(const pb::Job& saved, const pb::Job& job);

// A Mistake unless the file holds the rows that it held when the job was created.
Status CheckSameFile(const pb::DataFile& saved, const pb::DataFile& now);

// Of the changes that a resume may make, those that act only on steps still to come, in words.
std::vector<std::string> ChangesToTraining(const pb::Job& saved, const pb::Job& job);

// kDataLoss if the manifest keeps a best model that lacks a part.
Status CheckBestModel(Storage& storage, const std::string& checkpoint_dir,
                      const pb::Manifest& manifest);

}  // namespace oarlock
