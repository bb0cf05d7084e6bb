// Which files a job trains, and which it is evaluated on.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "data/files/files.h"
#include "proto/job.pb.h"

namespace oarlock {

using Paths = std::vector<std::string>;

// A file that both lists reach belongs to the one that names it, and else to data.eval. It belongs
// to both only if both name it, or have the same entry. Each list comes in order, with each file
// once. Files in the job's own folder are data only if an entry points there.
class JobFiles {
 public:
  JobFiles(const pb::DataConfig& data, std::string job_dir);

  // Of one entry of data.train, with those that are excluded, as far as their folders can be
  // listed. It has `finder` forgive the folders that the job excludes, and those of `left_out`.
  StatusOr<Paths> OfEntry(const std::string& entry, FileFinder& finder, Paths left_out = {}) const;
  // Those of data.train that are not excluded. With partitions, only those of the first that has
  // any.
  StatusOr<Paths> First() const;
  StatusOr<Paths> Evaluated() const;

 private:
  // Leaves out the `foreign` files that no entry names.
  StatusOr<Paths> List(std::span<const std::string> entries, std::string_view key,
                       const std::set<std::string>& foreign, FileFinder& finder) const;

  pb::DataConfig data_;
  std::string job_dir_;
  std::set<std::string> held_out_;  // With their links resolved.
  Status listed_;                   // An error if those could not be found out.
};

}  // namespace oarlock
