#include "inference/export_folder.h"

#include <algorithm>
#include <set>

#include <absl/strings/ascii.h>

#include "base/path.h"
#include "inference/export.h"

namespace oarlock {
namespace {

// The names that Paddle reads. They are copies of the files of the export that counts.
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
bool IsOfAnExport(const std::string& name) {
  constexpr std::string_view kTable = "table";
  std::string stem = WithoutEnding(name);
  if (HasTag(stem)) stem.resize(stem.size() - kFirstTag.size());
  const std::string ending = EndingOf(name);
  if (ending == ".pdmodel" || ending == ".pdiparams") return stem == "model";
  return (ending == ".index" || ending == ".keys" || ending == ".values" || ending == ".side") &&
         stem.starts_with(kTable) && stem.size() > kTable.size() &&
         std::ranges::all_of(stem.substr(kTable.size()), absl::ascii_isdigit);
}

std::set<std::string> FilesOf(const pb::Export& manifest) {
  std::set<std::string> names = {manifest.program().name(), manifest.parameters().name()};
  for (const pb::ExportedTable& table : manifest.tables())
    names.insert({table.index().name(), table.keys().name(), table.values().name()});
  for (const pb::ExportedFile& file : manifest.side_tables()) names.insert(file.name());
  return names;
}

Status GivePaddleNames(Storage& storage, FolderUpdate& update, const pb::Export& manifest) {
  const std::string& name = manifest.program().name();
  OARLOCK_ASSIGN(const std::string program, storage.ReadAll(JoinPath(update.folder(), name)));
  // The new parameters must never lie beside another program.
  if (const std::string path = JoinPath(update.folder(), kProgram);
      storage.ReadAll(path).value_or("") != program) {
    OARLOCK_TRY(storage.Remove(path));
    OARLOCK_TRY(update.Sync());
  }
  OARLOCK_TRY(update.Copy(manifest.parameters().name(), kParameters));
  return update.Copy(name, kProgram);
}

Status RemoveOldFiles(Storage& storage, FolderUpdate& update, const std::set<std::string>& kept) {
  OARLOCK_ASSIGN(const std::vector<std::string> names, storage.List(update.folder()));
  for (const std::string& name : names) {
    if (!IsOfAnExport(name) || name == kProgram || name == kParameters) continue;
    const std::string stem = WithoutEnding(name);
    if (!kept.contains(name) && !update.IsInUse(name)) {
      OARLOCK_TRY(storage.Remove(JoinPath(update.folder(), name)));
    } else if (!HasTag(stem)) {
      // Under its plain name, it would pass for the new model's. Its readers keep a renamed file.
      OARLOCK_TRY(update.Rename(name, Cat(stem, kFirstTag, EndingOf(name))));
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<bool> IsVacant(Storage& storage, const std::string& dir) {
  OARLOCK_ASSIGN(const std::vector<std::string> names, storage.List(dir));
  // A mounted folder is replaced as a whole, and nothing is staged in it.
  if (storage.TraitsOf(dir).is_mounted) return names.empty();
  return std::ranges::all_of(names, [](const std::string& name) {
    return IsOfAnExport(name) && HasTag(WithoutEnding(name));
  });
}

StatusOr<std::vector<std::string>> FilesBesideExport(Storage& storage, const std::string& dir) {
  OARLOCK_TRY(ReadExport(storage, dir).status());
  OARLOCK_ASSIGN(std::vector<std::string> names, storage.List(dir));
  std::erase_if(names, [](const std::string& name) {
    // NFS keeps a file that is removed while it is open under a name of its own.
    return name == FolderUpdate::kManifest || name == FolderUpdate::kLock ||
           name.starts_with(".nfs") || IsOfAnExport(name);
  });
  return names;
}

Status PublishExport(Storage& storage, FolderUpdate& update, const pb::Export& manifest) {
  OARLOCK_TRY(update.Lock());
  std::set<std::string> kept = FilesOf(manifest);
  if (update.replaces_a_set()) {
    OARLOCK_ASSIGN(const pb::Export previous, ReadExport(storage, update.folder()));
    kept.merge(FilesOf(previous));
  }
  OARLOCK_TRY(update.Commit(FilesOf(manifest), SealManifest(manifest)));
  // Untagged files have the names that Paddle reads, and lie beside no others.
  if (update.name_tag().empty()) return OkStatus();
  const auto tidy = [&]() -> Status {
    OARLOCK_TRY(update.Sync());
    OARLOCK_TRY(GivePaddleNames(storage, update, manifest));
    OARLOCK_TRY(RemoveOldFiles(storage, update, kept));
    return update.Sync();
  };
  return Annotate(
      tidy(), Cat("the new model is in ", update.folder(), ", but the export must be run again"));
}

}  // namespace oarlock
