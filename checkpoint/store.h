// The checkpoints folder of a job: claimed generations, numbered manifests, and parts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/storage.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

inline std::string CheckpointDir(const std::string& job_dir) { return job_dir + "/checkpoints"; }

// A part's name is unique to its term, so a fenced process can overwrite nothing.
std::string PartName(int64_t generation, int64_t view, int64_t step, std::string_view writer);

StatusOr<pb::Manifest> ReadManifest(Storage& storage, const std::string& path);

// Holds no state but a generation, so any number of processes may read through one.
class CheckpointStore {
 public:
  CheckpointStore(Storage* storage, std::string dir) : storage_(storage), dir_(std::move(dir)) {}

  const std::string& dir() const { return dir_; }

  // The paths of the committed manifests, oldest first.
  StatusOr<std::vector<std::string>> Manifests() const;
  // None if nothing was ever committed. A damaged manifest is an error.
  StatusOr<std::optional<pb::Manifest>> Latest() const;

  // Claims a generation above all others, which fences their masters.
  StatusOr<int64_t> Claim();
  // kPermissionDenied once a later generation is claimed.
  Status CheckNotFenced() const;
  // Makes `manifest` the latest, then drops all but `keep` manifests, and the parts that none of
  // those names. Its parts must be synced.
  Status Commit(const pb::Manifest& manifest, int keep);

 private:
  // The numbers of the files named `prefix` and a number, rising.
  StatusOr<std::vector<int64_t>> Numbers(std::string_view prefix) const;
  StatusOr<int64_t> Highest(std::string_view prefix) const;
  std::string Numbered(std::string_view prefix, int64_t number) const;
  Status Prune(int keep);

  Storage* storage_;
  std::string dir_;
  int64_t generation_ = 0;
};

}  // namespace oarlock
