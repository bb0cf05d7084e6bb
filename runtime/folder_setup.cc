#include "runtime/folder_setup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/any_storage.h"
#include "base/local_file.h"
#include "base/path.h"
#include "checkpoint/store.h"
#include "data/formats/spool.h"
#include "master/reject_log.h"
#include "master/summary.h"
#include "runtime/job_folder.h"
#include "runtime/job_result.h"

namespace oarlock {
namespace {

bool IsSetgid(const std::string& folder) {
  struct stat info{};
  return stat(folder.c_str(), &info) == 0 && (info.st_mode & S_ISGID) != 0;
}

// Only the owner may change rights, and some file systems keep none. The job can run all the same.
void TakeAway(const std::string& path, mode_t rights) {
  struct stat info{};
  if (stat(path.c_str(), &info) == 0 && (info.st_mode & rights) != 0)
    chmod(path.c_str(), info.st_mode & ALLPERMS & ~rights);
}

Status MakeFolder(const std::string& path, mode_t withheld) {
  if (mkdir(path.c_str(), ACCESSPERMS & ~withheld) == 0 || errno == EEXIST) return OkStatus();
  return SystemError("create", path);
}

}  // namespace

Status MakePrivateFolder(const std::string& folder) {
  AnyStorage storage;
  if (!storage.TraitsOf(folder).is_mounted) return OkStatus();
  const std::string parent = FolderOf(folder);
  MakeFolders(parent).IgnoreError();  // If that fails, so does making the folder itself.
  const mode_t withheld = IsSetgid(parent) || IsSetgid(folder) ? S_IRWXO : S_IRWXG | S_IRWXO;
  OARLOCK_TRY(MakeFolder(folder, withheld));
  OARLOCK_ASSIGN(const std::vector<std::string> names, storage.List(folder));
  // The Python package puts the model's program there before it starts the job.
  if (std::ranges::count(names, "programs") == std::ssize(names)) TakeAway(folder, withheld);
  struct stat info{};
  // If others are kept out and the group is not, the owner has chosen to share the job.
  if (stat(folder.c_str(), &info) != 0 || (info.st_mode & S_IRWXO) == 0) return OkStatus();
  OARLOCK_TRY(MakeFolder(CheckpointDir(folder), withheld));
  const std::string rejected = RejectedPath(folder);
  const Descriptor file(
      open(rejected.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE & ~withheld));
  TakeAway(rejected, withheld);
  for (const std::string& each : {SpoolDir(folder), folder + "/logs"}) {
    OARLOCK_TRY(MakeFolder(each, withheld));
    TakeAway(each, withheld);
  }
  return OkStatus();
}

Status RemoveJob(Storage& storage, const std::string& job_dir) {
  // The summary goes last, so that what is left of a failed job still counts as failed.
  OARLOCK_TRY(CheckpointStore(&storage, CheckpointDir(job_dir)).Clear());
  OARLOCK_TRY(EmptySpoolDir(storage, SpoolDir(job_dir)));
  for (const std::string& path :
       {job_dir + "/metrics.jsonl", job_dir + "/partitions.jsonl", job_dir + "/trace.json",
        GatePath(job_dir), UsedJobPath(job_dir), SummaryPath(job_dir)}) {
    OARLOCK_TRY(storage.Remove(path));
  }
  return OkStatus();
}

}  // namespace oarlock
