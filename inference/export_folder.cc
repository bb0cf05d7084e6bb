#include "inference/export_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <random>
#include <set>

#include <absl/strings/ascii.h>

#include "base/descriptor.h"
#include "inference/export.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

constexpr const char* kManifest = "manifest";
constexpr const char* kLock = ".lock";
// The names that Paddle reads. They are further links to the files of the export that counts.
constexpr const char* kProgram = "model.pdmodel";
constexpr const char* kParameters = "model.pdiparams";
// What the tables of a folder's first export get once it is replaced.
constexpr std::string_view kFirstTag = "-00000000";

bool HasTag(std::string_view stem) {
  if (stem.size() <= kFirstTag.size()) return false;
  const std::string_view tag = stem.substr(stem.size() - kFirstTag.size());
  return tag[0] == '-' && std::ranges::all_of(tag.substr(1), absl::ascii_isxdigit);
}

// Whether an export may have a file of this name, beside its manifest.
bool IsOfAnExport(const fs::path& name) {
  constexpr std::string_view kTable = "table";
  std::string stem = name.stem();
  if (HasTag(stem)) stem.resize(stem.size() - kFirstTag.size());
  const std::string ending = name.extension();
  if (ending == ".pdmodel" || ending == ".pdiparams") return stem == "model";
  return (ending == ".index" || ending == ".keys" || ending == ".values") &&
         stem.starts_with(kTable) && stem.size() > kTable.size() &&
         std::ranges::all_of(stem.substr(kTable.size()), absl::ascii_isdigit);
}

std::set<std::string> FilesOf(const pb::Export& manifest) {
  std::set<std::string> names = {manifest.program().name(), manifest.parameters().name()};
  for (const pb::ExportedTable& table : manifest.tables())
    names.insert({table.index().name(), table.keys().name(), table.values().name()});
  return names;
}

Status Move(const fs::path& from, const fs::path& to) {
  return rename(from.c_str(), to.c_str()) == 0 ? OkStatus() : SystemError("create", to.string());
}

Status Link(const fs::path& file, const fs::path& name) {
  return link(file.c_str(), name.c_str()) == 0 ? OkStatus() : SystemError("create", name.string());
}

// Two exports at once would remove each other's files. Some file systems have no locks.
StatusOr<Descriptor> TakeTurn(const fs::path& dir) {
  const std::string path = dir / kLock;
  Descriptor fd(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!fd.valid()) return SystemError("open", path);
  if (flock(fd.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return fd;
  return Error(StatusCode::kAlreadyExists, "another export is replacing ", dir.string(),
               " at this moment; run again when it has ended");
}

Status MovePaddleNames(const fs::path& staged, const fs::path& dir) {
  LocalStorage storage;
  OARLOCK_ASSIGN(const std::string program, storage.ReadAll(staged / kProgram));
  // The new parameters must never lie beside another program.
  if (storage.ReadAll(dir / kProgram).value_or("") != program) {
    OARLOCK_TRY(storage.Remove(dir / kProgram));
    OARLOCK_TRY(SyncFolder(dir));
  }
  OARLOCK_TRY(Move(staged / kParameters, dir / kParameters));
  return Move(staged / kProgram, dir / kProgram);
}

bool IsMapped(const fs::path& path) {
  // NFS gives this lock only to a writer.
  const int writer = open(path.c_str(), O_RDWR | O_CLOEXEC);
  const Descriptor fd(writer >= 0 ? writer : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return fd.valid() && flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

// A network file system takes a removed file from under the readers on other hosts. It leaves them
// one that is renamed.
Status RemoveOldFiles(const fs::path& dir, const std::set<std::string>& kept) {
  LocalStorage storage;
  OARLOCK_ASSIGN(const std::vector<std::string> names, storage.List(dir));
  for (const fs::path name : names) {
    if (!IsOfAnExport(name) || name == kProgram || name == kParameters) continue;
    const std::string stem = name.stem();
    if (!kept.contains(name) && !IsMapped(dir / name)) {
      OARLOCK_TRY(storage.Remove(dir / name));
    } else if (!HasTag(stem)) {
      // Under its plain name, it would pass for the new model's.
      OARLOCK_TRY(Move(dir / name, dir / Cat(stem, kFirstTag, name.extension().string())));
    }
  }
  return OkStatus();
}

}  // namespace

std::string NewNameTag() { return Cat("-", absl::Hex(std::random_device()(), absl::kZeroPad8)); }

StatusOr<std::vector<std::string>> FilesBesideExport(const std::string& dir) {
  OARLOCK_TRY(ReadExport(dir).status());
  OARLOCK_ASSIGN(std::vector<std::string> names, LocalStorage().List(dir));
  std::erase_if(names, [](const std::string& name) {
    // NFS keeps a file that is removed while it is open under a name of its own.
    return name == kManifest || name == kLock || name.starts_with(".nfs") || IsOfAnExport(name);
  });
  return names;
}

Status ReplaceExport(const std::string& staged, const std::string& dir) {
  const fs::path from(staged);
  const fs::path to(dir);
  OARLOCK_ASSIGN(const pb::Export next, ReadExport(from));
  OARLOCK_TRY(Link(from / next.program().name(), from / kProgram));
  OARLOCK_TRY(Link(from / next.parameters().name(), from / kParameters));
  OARLOCK_ASSIGN(const Descriptor turn, TakeTurn(to));
  OARLOCK_ASSIGN(const pb::Export previous, ReadExport(to));

  std::set<std::string> kept = FilesOf(next);
  for (const std::string& name : kept) OARLOCK_TRY(Move(from / name, to / name));
  OARLOCK_TRY(SyncFolder(to));
  OARLOCK_TRY(Move(from / kManifest, to / kManifest));

  kept.merge(FilesOf(previous));
  const auto finish = [&]() -> Status {
    OARLOCK_TRY(SyncFolder(to));
    OARLOCK_TRY(MovePaddleNames(from, to));
    OARLOCK_TRY(RemoveOldFiles(to, kept));
    return SyncFolder(to);
  };
  return Annotate(finish(), Cat("the new model is in ", dir, ", but the export must be run again"));
}

}  // namespace oarlock
