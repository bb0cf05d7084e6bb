#include "job/job_files.h"

#include <algorithm>

#include "data/files/partitions.h"
#include "proto/features.h"

namespace oarlock {
namespace {

std::string WithoutEndSlash(const std::string& entry) {
  return entry.substr(0, entry.find_last_not_of('/') + 1);
}

}  // namespace

JobFiles::JobFiles(const pb::DataConfig& data, std::string job_dir)
    : data_(data), job_dir_(std::move(job_dir)) {
  FileFinder finder;
  std::set<std::string> trained;
  for (const std::string& entry : data.train()) trained.insert(WithoutEndSlash(entry));
  for (const std::string& entry : data.eval()) {
    if (trained.contains(WithoutEndSlash(entry))) continue;
    const StatusOr<Paths> files = finder.Expand(entry);
    // Evaluated() tells of a mistake in the entry.
    if (!absl::IsInvalidArgument(files.status()))
      listed_.Update(Annotate(files.status(), "data.eval"));
    for (const std::string& file : files.value_or(Paths())) held_out_.insert(RealPath(file));
  }
}

StatusOr<Paths> JobFiles::OfEntry(const std::string& entry, FileFinder& finder,
                                  Paths left_out) const {
  left_out.insert(left_out.end(), data_.exclude().begin(), data_.exclude().end());
  finder.ForgiveFolders(std::move(left_out));
  return List({&entry, 1}, "data.train", held_out_, finder);
}

StatusOr<Paths> JobFiles::First() const {
  const auto is_excluded = [&](const std::string& path) { return IsExcluded(data_, path); };
  Paths entries(data_.train().begin(), data_.train().end());
  std::erase_if(entries, is_excluded);
  FileFinder finder;
  finder.ForgiveFolders({data_.exclude().begin(), data_.exclude().end()});
  const size_t at_once = IsByPartition(data_) ? 1 : entries.size();
  for (size_t first = 0; first < entries.size(); first += at_once) {
    OARLOCK_ASSIGN(Paths files, List(std::span(entries).subspan(first, at_once), "data.train",
                                     held_out_, finder));
    std::erase_if(files, is_excluded);
    if (!files.empty()) return files;
  }
  if (!data_.exclude().empty()) return Mistake("data.exclude leaves nothing of data.train");
  return Mistake(
      "every file of data.train is in data.eval or in the job's folder, and so is not "
      "trained; to evaluate on the training rows, give both lists the same entry");
}

StatusOr<Paths> JobFiles::Evaluated() const {
  const Paths entries(data_.eval().begin(), data_.eval().end());
  std::set<std::string> named;
  for (const std::string& entry : data_.train()) {
    if (!held_out_.empty() && !IsExcluded(data_, entry)) named.insert(RealPath(entry));
  }
  FileFinder finder;
  OARLOCK_ASSIGN(Paths files, List(entries, "data.eval", named, finder));
  if (!files.empty() || entries.empty()) return files;
  return Mistake(
      "every file of data.eval is named in data.train, or is in the job's folder; to "
      "evaluate on the training rows, give both lists the same entry");
}

StatusOr<Paths> JobFiles::List(std::span<const std::string> entries, std::string_view key,
                               const std::set<std::string>& foreign, FileFinder& finder) const {
  const auto in_job_dir = [&](const std::string& path) {
    return !job_dir_.empty() && (path + "/").starts_with(job_dir_ + "/");
  };
  OARLOCK_TRY(listed_);
  Paths files;
  std::set<std::string> seen;
  for (const std::string& entry : entries) {
    const StatusOr<Paths> found = finder.Expand(entry);
    OARLOCK_TRY(Annotate(found.status(), key));
    for (const std::string& file : *found) {
      if (in_job_dir(file) && !in_job_dir(entry)) continue;
      std::string target = RealPath(file);
      if (file != entry && foreign.contains(target)) continue;
      if (seen.insert(std::move(target)).second) files.push_back(file);
    }
  }
  return files;
}

}  // namespace oarlock
