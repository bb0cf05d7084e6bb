#include "data/files/unfinished_writes.h"

namespace oarlock {
namespace {

constexpr const char* kTemporary = "_temporary";
// The deepest place of a task's output is _temporary/JOB/_temporary/ATTEMPT.
constexpr int kTaskDepth = 3;

Status Unfinished(const std::string& folder, const std::string& temporary) {
  return Mistake(Escape(folder), " is still being written, or its writer failed: there is ",
                 Escape(temporary), ". Run again when the writer has finished. If the files are ",
                 "whole, remove that folder");
}

StatusOr<bool> HoldsAFile(Folders& folders, const std::string& folder) {
  OARLOCK_ASSIGN(const Listing* listing, folders.List(folder));
  for (const auto& [name, kind] : *listing) {
    if (kind.is_file || kind.is_broken_link) return true;
    OARLOCK_ASSIGN(const bool holds, HoldsAFile(folders, Cat(folder, name, "/")));
    if (holds) return true;
  }
  return false;
}

// Whether `path` lies in `folder`, or in a folder up to `depth` levels below it.
StatusOr<bool> HoldsPath(Folders& folders, const std::string& folder, const std::string& path,
                         int depth) {
  OARLOCK_ASSIGN(const Listing* listing, folders.List(folder));
  for (const auto& [name, kind] : *listing) {
    const bool is_partition = name.find('=') != std::string::npos;
    if (!kind.is_folder || (is_partition ? !path.starts_with(name + "/") : depth == 0)) continue;
    const std::string rest = is_partition ? path.substr(name.size() + 1) : path;
    if (rest.empty()) return true;
    OARLOCK_ASSIGN(const bool holds,
                   HoldsPath(folders, Cat(folder, name, "/"), rest, is_partition ? 0 : depth - 1));
    if (holds) return true;
  }
  return false;
}

// A write by partitions has one `_temporary`, above them all. It does not spoil the other ones.
Status CheckPartition(Folders& folders, const std::string& folder) {
  for (std::string inner = folder, outer; !(outer = ParentFolder(inner)).empty(); inner = outer) {
    if (inner.find('=', outer.size()) == std::string::npos) break;
    OARLOCK_ASSIGN(const bool is_written, folders.Shows(outer, kTemporary));
    if (!is_written) continue;
    const std::string temporary = Cat(outer, kTemporary, "/");
    OARLOCK_ASSIGN(const bool has_more,
                   HoldsPath(folders, temporary, folder.substr(outer.size()), kTaskDepth));
    if (has_more) return Unfinished(folder, temporary);
  }
  return OkStatus();
}

}  // namespace

Status CheckIsWhole(Folders& folders, const std::string& folder) {
  const std::string real = RealFolder(folders.storage(), folder);
  // A shell's `logs/*` names it.
  if (real.ends_with(Cat("/", kTemporary, "/"))) return Unfinished(ParentFolder(real), real);
  OARLOCK_ASSIGN(const Listing* listing, folders.List(folder));
  if (const auto found = listing->find(kTemporary);
      found != listing->end() && found->second.is_folder) {
    const std::string temporary = Cat(real, kTemporary, "/");
    OARLOCK_ASSIGN(const bool has_files, HoldsAFile(folders, temporary));
    if (has_files || !listing->contains("_SUCCESS")) return Unfinished(real, temporary);
  }
  return CheckPartition(folders, real);
}

}  // namespace oarlock
