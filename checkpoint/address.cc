#include "checkpoint/address.h"

#include <algorithm>
#include <ranges>

#include <absl/strings/str_join.h>

namespace oarlock {
namespace {

bool HoldsJob(Storage& storage, const std::string& dir) {
  return !storage.List(CheckpointDir(dir)).value_or(std::vector<std::string>()).empty();
}

Status NoCheckpoint(const std::string& job_dir) {
  return Mistake(job_dir, " holds no checkpoint; give the --out folder of a job");
}

// A file's endings may be left out.
bool IsEndOf(const pb::Manifest& manifest, const std::string& partition) {
  if (!EndsPartition(manifest)) return false;
  const std::string& name = manifest.data_partitions().rbegin()->name();
  return name == partition || name.starts_with(partition + ".");
}

// The latest first.
StatusOr<std::vector<FoundCheckpoint>> ReadAll(Storage& storage, const CheckpointStore& store) {
  OARLOCK_ASSIGN(const std::vector<std::string> paths, store.Manifests());
  std::vector<FoundCheckpoint> all;
  for (const std::string& path : std::views::reverse(paths)) {
    StatusOr<pb::Manifest> manifest = ReadManifest(storage, path);
    if (absl::IsNotFound(manifest.status()) || absl::IsDataLoss(manifest.status())) continue;
    OARLOCK_TRY(manifest.status());
    all.push_back({path, *std::move(manifest)});
  }
  return all;
}

Status NoneAt(const CheckpointAddress& address, const std::vector<FoundCheckpoint>& all,
              const std::vector<std::string>& tags) {
  std::vector<std::string> known;
  for (const auto& [path, manifest] : std::views::reverse(all)) {
    std::string text = Cat(manifest.progress().step());
    if (EndsPartition(manifest))
      text += Cat(" (", Escape(manifest.data_partitions().rbegin()->name()), ")");
    if (known.empty() || known.back() != text) known.push_back(text);
  }
  return Mistake(address.job_dir, " has no checkpoint at ", Quote(address.when.value_or("")),
                 "; it has the steps ", absl::StrJoin(known, ", "),
                 tags.empty() ? "" : ", and the tags ", absl::StrJoin(tags, ", "));
}

}  // namespace

CheckpointAddress CheckpointAddress::Parse(Storage& storage, const std::string& text) {
  size_t at = text.rfind('@');
  if (at == std::string::npos || HoldsJob(storage, text)) return {text};
  for (; at != std::string::npos && at > 0; at = text.rfind('@', at - 1)) {
    std::string dir = text.substr(0, at);
    if (dir.size() > 1 && dir.ends_with('/')) dir.pop_back();
    if (HoldsJob(storage, dir)) return {dir, text.substr(at + 1)};
  }
  return {text};
}

StatusOr<FoundCheckpoint> FindCheckpoint(Storage& storage, const CheckpointAddress& address) {
  const CheckpointStore store(&storage, CheckpointDir(address.job_dir));
  OARLOCK_ASSIGN(std::vector<FoundCheckpoint> all, ReadAll(storage, store));
  if (!address.when) {
    if (all.empty()) return NoCheckpoint(address.job_dir);
    return all[0];
  }
  const std::string& when = *address.when;
  OARLOCK_ASSIGN(const std::vector<std::string> tags, store.Tags());
  if (std::ranges::count(tags, when) > 0) {
    OARLOCK_ASSIGN(pb::Manifest manifest, ReadManifest(storage, store.TagPath(when)));
    return FoundCheckpoint{store.TagPath(when), std::move(manifest)};
  }
  for (const FoundCheckpoint& each : all) {
    if (Cat(each.manifest.progress().step()) == when) return each;
  }
  for (const FoundCheckpoint& each : all) {
    if (IsEndOf(each.manifest, when)) return each;
  }
  for (const std::string& tag : tags) {
    const StatusOr<pb::Manifest> manifest = ReadManifest(storage, store.TagPath(tag));
    if (manifest.ok() && (Cat(manifest->progress().step()) == when || IsEndOf(*manifest, when)))
      return FoundCheckpoint{store.TagPath(tag), *manifest};
  }
  return NoneAt(address, all, tags);
}

StatusOr<pb::Manifest> FindModel(Storage& storage, const CheckpointAddress& address) {
  if (address.when) {
    StatusOr<FoundCheckpoint> found = FindCheckpoint(storage, address);
    if (found.ok()) return std::move(found->manifest);
    // The best model outlasts the checkpoint of its step.
    StatusOr<pb::Manifest> best = FindModel(storage, {address.job_dir});
    if (best.ok() && Cat(best->progress().step()) == *address.when) return best;
    // So does the best one before the latest rows, whose parts the tag keeps.
    const CheckpointStore store(&storage, CheckpointDir(address.job_dir));
    if (StatusOr<pb::Manifest> tagged = ReadManifest(storage, store.TagPath(kEvaluatedTag));
        tagged.ok()) {
      pb::Manifest evaluated = Served(*std::move(tagged));
      if (Cat(evaluated.progress().step()) == *address.when) return evaluated;
    }
    return found.status();
  }
  OARLOCK_ASSIGN(std::optional<pb::Manifest> latest,
                 CheckpointStore(&storage, CheckpointDir(address.job_dir)).Latest());
  if (!latest) return NoCheckpoint(address.job_dir);
  return Served(*std::move(latest));
}

}  // namespace oarlock
