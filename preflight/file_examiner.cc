#include "preflight/file_examiner.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/hash.h"
#include "data/files/partitions.h"
#include "data/order/index.h"
#include "runtime/job_folder.h"

namespace oarlock {
namespace {

bool IsCovered(const Paths& exclusions, const std::string& path) {
  return std::ranges::any_of(exclusions, [&](const auto& each) { return Covers(each, path); });
}

}  // namespace

StatusOr<pb::DataFile> FileExaminer::Read(const std::string& path) {
  OARLOCK_ASSIGN(const FileInfo info, storage_.Stat(path));
  pb::DataFile& file = read_[path];
  if (file.stamp() == info.stamp) return file;
  OARLOCK_ASSIGN(const pb::FileIndex index,
                 IndexFile(storage_, path, data_, {.cache_dir = CacheDir()}));
  return file = index.file();
}

// For a partition that has only its fingerprint. Late files are the newest, or the last by name, so
// its own are the first in one of those orders that have as many rows.
StatusOr<int64_t> FileExaminer::RecordFiles(const std::string& entry, const Paths& exclusions,
                                            pb::DataPartition& partition) {
  // It may have trained files that data.eval has too.
  OARLOCK_ASSIGN(const Paths paths, finder_.Expand(entry));
  std::vector<pb::DataFile> files;
  std::vector<int64_t> times;
  for (const std::string& path : paths) {
    if (IsCovered(exclusions, path)) continue;
    const StatusOr<pb::DataFile> file = Read(path);
    if (absl::IsInvalidArgument(file.status())) continue;
    OARLOCK_TRY(file.status());
    files.push_back(*file);
    times.push_back(storage_.Stat(path).value_or(FileInfo()).modified_nanoseconds);
  }
  std::vector<size_t> order(files.size());
  std::iota(order.begin(), order.end(), 0);
  int64_t rows = 0;
  for (const bool is_by_time : {false, true}) {
    if (is_by_time) std::ranges::sort(order, {}, [&](size_t i) { return std::pair(times[i], i); });
    std::set<size_t> taken;
    rows = 0;
    for (const size_t next : order) {
      taken.insert(next);
      rows += files[next].rows();
      if (rows != partition.rows()) continue;
      uint64_t fingerprint = 0;
      for (const size_t i : taken) fingerprint = WithFile(fingerprint, files[i]);
      if (fingerprint != partition.fingerprint()) continue;
      for (const size_t i : taken) *partition.add_files() = RecordOf(entry, files[i]);
      return rows;
    }
  }
  return rows;
}

StatusOr<FileExaminer::Finding> FileExaminer::Examine(const std::string& entry,
                                                      const PartitionGroup& group, Paths exclusions,
                                                      bool trusts_names) {
  for (const pb::DataPartition* partition : group) {
    for (const std::string& rest : partition->left_out())
      exclusions.push_back(RootOf(entry) + rest);
  }
  Finding found;
  if (IsCovered(exclusions, entry)) return found;
  const StatusOr<Paths> paths = files_.OfEntry(entry, finder_, exclusions);
  if (absl::IsInvalidArgument(paths.status())) return Finding{.listed = paths.status()};
  OARLOCK_TRY(paths.status());
  if (pb::DataPartition& first = *group[0]; first.rows() > 0 && first.files().empty()) {
    OARLOCK_ASSIGN(const int64_t rows, RecordFiles(entry, exclusions, first));
    if (first.files().empty() && group.size() == 1) {
      if (rows < first.rows())
        return Finding{.listed = Mistake(Escape(entry), " has fewer rows than were trained")};
      found.change = "its files differ, and as the job has no list of them, all count as changed";
    }
  }
  std::multimap<uint64_t, pb::TrainedFile*> by_name;
  std::multimap<uint64_t, pb::TrainedFile*> by_fingerprint;
  for (pb::DataPartition* partition : group) {
    for (pb::TrainedFile& file : *partition->mutable_files()) {
      if (file.rows() == 0) continue;
      by_name.emplace(file.name(), &file);
      by_fingerprint.emplace(file.fingerprint(), &file);
    }
  }
  std::set<uint64_t> excluded_names;
  for (const std::string& path : *paths) {
    pb::DataFile file;
    file.set_path(path);
    const uint64_t name = RecordOf(entry, file).name();
    if (IsCovered(exclusions, path)) {
      excluded_names.insert(name);
      continue;
    }
    const auto [begin, end] = by_name.equal_range(name);
    const uint64_t stamp =
        trusts_names ? 0 : Hash64(storage_.Stat(path).value_or(FileInfo()).stamp);
    const auto same = std::find_if(begin, end, [&](const auto& each) {
      return trusts_names ? !each.second->is_replaced() : each.second->stamp() == stamp;
    });
    if (same != end) {
      found.trained[same->second->fingerprint()] = path;
      continue;
    }
    // A file that cannot be read is told of when its turn comes.
    const StatusOr<pb::DataFile> read = Read(path);
    OARLOCK_TRY(IsTransient(read.status()) ? read.status() : OkStatus());
    if (read.ok() && by_fingerprint.contains(read->fingerprint())) {
      found.trained.emplace(read->fingerprint(), path);
      for (auto each = begin; each != end; ++each) {
        if (each->second->fingerprint() == read->fingerprint())
          *each->second = RecordOf(entry, *read);
      }
      continue;
    }
    if (begin != end) found.change = Cat(Escape(path), " has other rows");
    if (!read.ok() || read->rows() > 0) found.untrained.push_back(path);
    if (read.ok()) found.more_rows += read->rows();
  }
  for (const auto& [name, file] : by_name) {
    if (file->is_replaced() || excluded_names.contains(name) ||
        found.trained.contains(file->fingerprint()))
      continue;
    found.gone.push_back(file);
    found.more_rows -= file->rows();
  }
  // Files that are only gone may have been archived. With others in their place, as after a
  // compaction, nothing tells which rows are new.
  if (found.change.empty() && !found.gone.empty() && !found.untrained.empty())
    found.change = Cat("a file is gone, and ", Escape(found.untrained[0]), " is new");
  return found;
}

void FileExaminer::Adopt(const Finding& found, pb::DataPartition& partition) {
  for (pb::TrainedFile* file : found.gone) file->set_is_replaced(true);
  for (const std::string& path : found.untrained) {
    if (const StatusOr<pb::DataFile> file = Read(path); file.ok())
      *partition.add_files() = RecordOf(partition.entry(), *file);
  }
}

}  // namespace oarlock
