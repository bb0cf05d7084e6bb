#include "runtime/job_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "base/any_storage.h"
#include "base/environment.h"
#include "base/hash.h"
#include "master/master.h"
#include "rpc/endpoint.h"
#include "rpc/grpc.h"
#include "runtime/folder_setup.h"
#include "runtime/security.h"
#include "settings/text.h"

namespace oarlock {
namespace {

using Json = nlohmann::json;

std::string LockPath(const std::string& job_dir) { return LocalDir(job_dir) + "/launch.lock"; }

// An error is kNotFound if no master is there, and kDeadlineExceeded if it is silent. If something
// listens, but not to this caller, it is kUnauthenticated, or kUnavailable after a failed
// handshake.
StatusOr<pb::JobStatus> AskMaster(Storage& storage, const std::string& job_dir, const Access& given,
                                  double timeout_seconds = 3) {
  const std::optional<MasterContact> contact = FindMaster(storage, job_dir);
  if (!contact) return absl::NotFoundError("no master");
  const Access access = AccessTo(job_dir, contact->needs_tls ? given : Access());
  if (contact->needs_tls && !access.tls) {
    OARLOCK_TRY(CheckListens(contact->address, timeout_seconds));
    return Error(StatusCode::kUnauthenticated, "the master of ", job_dir,
                 " takes only callers with its certificates; give --tls");
  }
  StatusOr<pb::JobStatus> status =
      ConnectMaster(contact->address, access, timeout_seconds)->GetStatus({});
  if (absl::IsUnavailable(status.status())) {
    if (!contact->needs_tls) return absl::NotFoundError("no master");
    OARLOCK_TRY(CheckListens(contact->address, timeout_seconds));
    return Annotate(status.status(), "the certificates may not be the job's");
  }
  OARLOCK_TRY(status.status());
  // The master may be dead, and its port another job's by now.
  if (status->job_dir() != job_dir) return absl::NotFoundError("another job");
  return status;
}

}  // namespace

Json ReadObject(Storage& storage, const std::string& path) {
  const Json json =
      Json::parse(storage.ReadAll(path).value_or(""), nullptr, /*allow_exceptions=*/false);
  return json.is_object() ? json : Json::object();
}

Status AlreadyRunning(const std::string& job_dir) {
  return Mistake("a job is already running in ", job_dir,
                 "; see `oarlock status`, stop it first, or give another --out");
}

Status CheckNoMasterAnswers(Storage& storage, const std::string& job_dir, const Access& access) {
  // A frozen master holds up its replacement for this long.
  constexpr double kTimeoutSeconds = 1.5;
  const Status asked = AskMaster(storage, job_dir, access, kTimeoutSeconds).status();
  if (asked.ok()) return AlreadyRunning(job_dir);
  if (!absl::IsUnauthenticated(asked) && !absl::IsUnavailable(asked)) return OkStatus();
  return Mistake(Message(AlreadyRunning(job_dir)), ". Its master does not admit this caller; if ",
                 "another program has its port by now, remove ", ContactPath(job_dir));
}

std::string CacheDir() {
  for (const auto& [variable, below] : {std::pair{"OARLOCK_CACHE_DIR", ""},
                                        {"XDG_CACHE_HOME", "/oarlock"},
                                        {"HOME", "/.cache/oarlock"}}) {
    if (const std::string value = FromEnvironment({variable}); !value.empty()) return value + below;
  }
  return "";
}

std::string NotesDir(const std::string& job_dir) {
  const std::string cache = CacheDir();
  return Cat(cache.empty() ? ".oarlock" : cache, "/jobs/", absl::Hex(Hash64(job_dir)));
}

std::string LocalDir(const std::string& job_dir) {
  return AnyStorage().TraitsOf(job_dir).is_mounted ? job_dir : NotesDir(job_dir);
}

std::string CanonicalDir(const std::string& dir) { return AnyStorage().Resolve(dir).value_or(dir); }

StatusOr<Descriptor> ClaimLaunch(Storage& storage, const std::string& job_dir,
                                 const Access& access) {
  const std::string path = LockPath(job_dir);
  if (const Status made = MakePrivateFolder(LocalDir(job_dir)); !made.ok())
    return Mistake("--out: ", Message(made));
  if (const auto made = storage.Write(path, 0); !made.ok())
    return Mistake("--out: ", Message(made.status()));
  Descriptor fd(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!fd.valid()) return SystemError("open", path);
  struct flock lock = {.l_type = F_WRLCK};
  const bool held =
      fcntl(fd.get(), F_OFD_SETLK, &lock) != 0 && (errno == EAGAIN || errno == EACCES);
  OARLOCK_TRY(held ? AlreadyRunning(job_dir) : CheckNoMasterAnswers(storage, job_dir, access));
  return fd;
}

bool IsLaunched(const std::string& job_dir) {
  const Descriptor fd(open(LockPath(job_dir).c_str(), O_RDONLY | O_CLOEXEC));
  struct flock lock = {.l_type = F_RDLCK};
  return fd.valid() && fcntl(fd.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

FolderWatch::FolderWatch(std::string job_dir)
    : job_dir_(std::move(job_dir)), lock_(open(LockPath(job_dir_).c_str(), O_RDONLY | O_CLOEXEC)) {}

Status FolderWatch::Check() const {
  struct stat held{};
  struct stat there{};
  // A lock that is not in the job's folder lies in the cache, which may be deleted at any time.
  if (LocalDir(job_dir_) != job_dir_ || fstat(lock_.get(), &held) != 0) return OkStatus();
  const bool is_lost = stat(LockPath(job_dir_).c_str(), &there) == 0
                           ? there.st_dev != held.st_dev || there.st_ino != held.st_ino
                           : errno == ENOENT || errno == ENOTDIR;
  return is_lost ? FolderIsLost(job_dir_) : OkStatus();
}

Status RecordJob(Storage& storage, const std::string& job_dir, const pb::Job& job,
                 const pb::Model& model) {
  OARLOCK_TRY(storage.Replace(
      UsedJobPath(job_dir), "# The settings of the last run, defaults included.\n" + ToYaml(job)));
  return storage.Replace(job_dir + "/program.pdmodel", model.main().SerializeAsString());
}

Status PublishMaster(Storage& storage, const std::string& job_dir, const MasterContact& contact) {
  const Json json = {{"version", 1},
                     {"address", contact.address},
                     {"pid", contact.pid},
                     {"tls", contact.needs_tls}};
  return storage.Replace(ContactPath(job_dir), json.dump() + "\n");
}

std::optional<MasterContact> FindMaster(Storage& storage, const std::string& job_dir) {
  Json json = ReadObject(storage, ContactPath(job_dir));
  if (!json["address"].is_string() || !json["pid"].is_number_integer()) return std::nullopt;
  return MasterContact{json["address"], json["pid"], json["tls"] == true};
}

bool RetractMaster(Storage& storage, const std::string& job_dir, const MasterContact& contact) {
  const std::optional<MasterContact> found = FindMaster(storage, job_dir);
  return found && found->pid == contact.pid && found->address == contact.address &&
         storage.Remove(ContactPath(job_dir)).ok();
}

StatusOr<pb::JobStatus> ReadJobStatus(Storage& storage, const std::string& job_dir,
                                      const Access& access) {
  StatusOr<pb::JobStatus> live = AskMaster(storage, job_dir, access);
  if (live.ok() || absl::IsUnauthenticated(live.status())) return live;
  OARLOCK_ASSIGN(const CheckpointStore::Usable usable,
                 CheckpointStore(&storage, CheckpointDir(job_dir)).LatestUsable());
  const std::optional<pb::Manifest>& manifest = usable.manifest;
  Json summary = ReadObject(storage, SummaryPath(job_dir));
  pb::JobStatus status;
  status.set_job_dir(job_dir);
  status.set_checkpoint_step(manifest ? manifest->progress().step() : -1);
  if (manifest) *status.mutable_progress() = manifest->progress();
  if (summary["state"].is_string()) {
    status.set_state(summary["state"].get<std::string>());
  } else if (IsLaunched(job_dir)) {
    status.set_state(FindMaster(storage, job_dir) ? "recovering" : "starting");
  } else if (absl::IsDeadlineExceeded(live.status())) {
    status.set_state("recovering");
    status.add_warnings("the master does not answer; if its host is gone, run the job again");
  } else if (absl::IsUnavailable(live.status())) {
    return live;
  } else if (manifest || storage.IsFile(UsedJobPath(job_dir))) {
    status.set_state("stopped");
  } else {
    return Mistake(job_dir, " holds no job; give the --out folder of one");
  }
  return status;
}

}  // namespace oarlock
