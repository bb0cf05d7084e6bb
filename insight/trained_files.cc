#include "insight/trained_files.h"

#include <map>
#include <set>

#include "base/any_storage.h"
#include "checkpoint/address.h"
#include "data/files/folders.h"
#include "data/order/index.h"

namespace oarlock {
namespace {

// It reads the whole file.
StatusOr<uint64_t> FingerprintOf(Storage& storage, const pb::Manifest& manifest,
                                 const std::string& path) {
  OARLOCK_ASSIGN(const pb::FileIndex index, IndexFile(storage, path, manifest.job().data()));
  return index.file().fingerprint();
}

// The files that a job had begun to train before some step.
class TrainedFiles {
 public:
  // `manifest` must outlive it.
  TrainedFiles(Storage* storage, const pb::Manifest* manifest, int64_t step)
      : storage_(storage), manifest_(manifest) {
    for (const pb::DataPartition& partition : manifest->parent().partitions()) Add(partition);
    const auto& partitions = manifest->data_partitions();
    for (const pb::DataPartition& partition : partitions) {
      if (partition.first_step() < step) Add(partition);
    }
    if (step <= (partitions.empty() ? 0 : partitions.rbegin()->first_step())) return;
    for (const pb::DataFile& file : manifest->files()) {
      stamps_[RealPath(*storage, file.path())] = file.stamp();
      fingerprints_[file.rows()].insert(file.fingerprint());
    }
  }

  bool Has(const SampledFile& file) const {
    if (file.all_rows == 0) return false;
    const auto stamp = stamps_.find(RealPath(*storage_, file.path));
    if (stamp != stamps_.end() &&
        stamp->second == storage_->Stat(file.path).value_or(FileInfo()).stamp)
      return true;
    // Only a file with as many rows as a trained one is worth reading again.
    const auto alike = fingerprints_.find(file.all_rows);
    if (alike == fingerprints_.end()) return false;
    const StatusOr<uint64_t> fingerprint = FingerprintOf(*storage_, *manifest_, file.path);
    return fingerprint.ok() && alike->second.contains(*fingerprint);
  }

 private:
  void Add(const pb::DataPartition& partition) {
    for (const pb::TrainedFile& file : partition.files())
      fingerprints_[file.rows()].insert(file.fingerprint());
  }

  Storage* storage_;
  const pb::Manifest* manifest_;
  std::map<std::string, std::string> stamps_;           // By real path.
  std::map<int64_t, std::set<uint64_t>> fingerprints_;  // By the number of rows.
};

}  // namespace

Status CheckUnchanged(Storage& storage, const pb::Manifest& manifest, const pb::DataFile& file) {
  const StatusOr<FileInfo> info = storage.Stat(file.path());
  if (!info.ok()) return UnreadableFile(info.status());
  if (info->stamp == file.stamp()) return OkStatus();
  OARLOCK_ASSIGN(const uint64_t fingerprint, FingerprintOf(storage, manifest, file.path()));
  if (fingerprint == file.fingerprint()) return OkStatus();
  return Mistake(file.path(), " has changed since the job read it, so the rows that were held out ",
                 "cannot be told from those that were trained");
}

std::string TrainedRowsWarning(Storage& storage, const std::string& address,
                               const pb::Export& model, const RowSample& sample) {
  StatusOr<pb::Manifest> manifest = FindModel(storage, CheckpointAddress::Parse(storage, address));
  if (!manifest.ok()) manifest = FindModel(storage, {model.job_dir()});
  if (!manifest.ok()) return "";
  const TrainedFiles trained(&storage, &*manifest, model.step());
  std::vector<std::string> paths;
  for (const SampledFile& file : sample.files) {
    if (trained.Has(file)) paths.push_back(file.path);
  }
  if (paths.empty()) return "";
  return Cat("the model was trained on rows of ", paths[0],
             paths.size() > 1 ? " and of " + Count(std::ssize(paths) - 1, "other file") : "",
             ", so these figures also show what it has memorized; use rows that were held out");
}

}  // namespace oarlock
