#include "checkpoint/store.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <random>
#include <ranges>

#include <absl/strings/str_join.h>

#include "base/activity.h"
#include "base/log.h"
#include "base/sealed.h"
#include "checkpoint/upgrade.h"
#include "data/features/keys.h"
#include "table/tablet.h"

namespace oarlock {
namespace {

constexpr Format kManifestFormat = {"OARLCKPT", kManifestVersion};
constexpr Format kGenerationFormat = {"OARLGENR", 1};
constexpr std::string_view kManifest = "manifest-";
constexpr std::string_view kGeneration = "generation-";
constexpr std::string_view kPart = "g";
constexpr std::string_view kTag = "tag-";

// The number after `prefix` in `name`, which must end there unless `more_follows`.
std::optional<int64_t> NumberIn(std::string_view name, std::string_view prefix, bool more_follows) {
  if (!name.starts_with(prefix)) return std::nullopt;
  int64_t number = 0;
  const char* last = name.data() + name.size();
  const auto [end, error] = std::from_chars(name.data() + prefix.size(), last, number);
  if (error != std::errc() || (end != last) != more_follows) return std::nullopt;
  return number;
}

StatusOr<pb::Manifest> ParseManifest(std::string_view bytes) {
  OARLOCK_ASSIGN(const std::string_view payload, kManifestFormat.Unseal(bytes));
  pb::Manifest manifest;
  if (!manifest.ParseFromString(std::string(payload))) {
    return Error(StatusCode::kDataLoss, "it holds no manifest");
  }
  if (manifest.key_version() < 1 || manifest.key_version() > kKeyVersion ||
      manifest.tablets() != kTablets) {
    return Error(StatusCode::kUnimplemented, "it has key version ", manifest.key_version(), " and ",
                 manifest.tablets(), " tablets, which this oarlock does not read");
  }
  uint32_t version = 0;
  std::memcpy(&version, bytes.data() + kManifestFormat.magic.size(), sizeof(version));
  OARLOCK_TRY(Upgrade(manifest, version));
  return manifest;
}

Status Unusable(const Status& cause, const std::string& path) {
  return Annotate(cause, Cat("cannot use the checkpoint ", path));
}

// Leaves the archive unread, so its cost does not grow with the job's history.
StatusOr<pb::Manifest> ReadWithoutArchive(Storage& storage, const std::string& path) {
  OARLOCK_ASSIGN(const std::string bytes, storage.ReadAll(path));
  StatusOr<pb::Manifest> manifest = ParseManifest(bytes);
  OARLOCK_TRY(Unusable(manifest.status(), path));
  return manifest;
}

bool NeedsAny(const pb::Manifest& manifest, const std::set<std::string>& parts) {
  return std::ranges::any_of(manifest.parts(),
                             [&](const pb::Part& part) { return parts.contains(part.name()); });
}

bool WentBackPast(const pb::Manifest& manifest, int64_t number) {
  return std::ranges::count(manifest.damaged_manifests(), number) > 0;
}

void AddPartNames(const pb::Manifest& manifest, std::set<std::string>& names) {
  for (const pb::Part& part : manifest.parts()) names.insert(part.name());
  for (const pb::Part& part : manifest.verdicts().best().parts()) names.insert(part.name());
  names.insert(manifest.id_parts().begin(), manifest.id_parts().end());
  names.insert(manifest.side_parts().begin(), manifest.side_parts().end());
  names.insert(manifest.archive_parts().begin(), manifest.archive_parts().end());
}

}  // namespace

Status FolderIsLost(const std::string& dir) {
  return Error(StatusCode::kDataLoss, dir,
               " was removed, renamed or replaced while the job ran, so the job has ended and "
               "saves nothing more. If the folder was renamed, run again with its new name");
}

StatusOr<pb::Manifest> ReadManifest(Storage& storage, const std::string& path) {
  OARLOCK_ASSIGN(pb::Manifest manifest, ReadWithoutArchive(storage, path));
  if (manifest.archive_parts().empty()) return manifest;
  Status failure;
  for (const std::string& name : manifest.archive_parts()) {
    const StatusOr<Archive> archive =
        Archive::Read(storage, Cat(path.substr(0, path.rfind('/') + 1), "parts/", name));
    if (archive.ok()) return archive->Restore(manifest);
    // A copy that could not be read may still be whole.
    if (failure.ok() || absl::IsDataLoss(failure)) failure = archive.status();
  }
  // A running job removes a manifest before its parts, and that is no damage.
  OARLOCK_TRY(storage.Stat(path).status());
  return Unusable(failure, path);
}

pb::Manifest Served(pb::Manifest manifest) {
  if (!ServesBest(manifest)) return manifest;
  *manifest.mutable_progress() = manifest.verdicts().best().progress();
  *manifest.mutable_parts() = manifest.verdicts().best().parts();
  return manifest;
}

std::string CheckpointStore::Numbered(std::string_view prefix, int64_t number) const {
  return Cat(dir_, "/", prefix, absl::Dec(number, absl::kZeroPad8));
}

StatusOr<std::vector<int64_t>> CheckpointStore::Numbers(std::string_view prefix) const {
  OARLOCK_ASSIGN(const std::vector<std::string> names, storage_->List(dir_));
  std::vector<int64_t> numbers;
  for (const std::string& name : names) {
    if (const auto number = NumberIn(name, prefix, false)) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

StatusOr<int64_t> CheckpointStore::Highest(std::string_view prefix) const {
  OARLOCK_ASSIGN(const std::vector<int64_t> numbers, Numbers(prefix));
  return numbers.empty() ? 0 : numbers.back();
}

StatusOr<std::vector<std::string>> CheckpointStore::Manifests() const {
  OARLOCK_ASSIGN(const std::vector<int64_t> numbers, Numbers(kManifest));
  std::vector<std::string> paths;
  if (numbers.empty()) return paths;
  const pb::Manifest latest =
      ReadWithoutArchive(*storage_, Numbered(kManifest, numbers.back())).value_or(pb::Manifest());
  for (const int64_t number : numbers) {
    if (!WentBackPast(latest, number)) paths.push_back(Numbered(kManifest, number));
  }
  return paths;
}

StatusOr<std::optional<pb::Manifest>> CheckpointStore::Latest() const {
  for (int64_t tried = 0;;) {
    OARLOCK_ASSIGN(const int64_t number, Highest(kManifest));
    if (number == 0) break;
    StatusOr<pb::Manifest> manifest = ReadManifest(*storage_, Numbered(kManifest, number));
    if (manifest.ok()) return std::optional(*std::move(manifest));
    // A running job may have pruned it since the listing.
    if (!absl::IsNotFound(manifest.status()) || number == tried) return manifest.status();
    tried = number;
  }
  OARLOCK_TRY(CheckNeverTrained());
  return std::optional<pb::Manifest>();
}

StatusOr<CheckpointStore::Usable> CheckpointStore::LatestUsable(
    const std::set<std::string>& damaged_parts) const {
  OARLOCK_ASSIGN(const std::vector<int64_t> numbers, Numbers(kManifest));
  Usable usable;
  std::set<int64_t> passed;
  for (const int64_t number : std::views::reverse(numbers)) {
    if (passed.contains(number)) continue;
    StatusOr<pb::Manifest> manifest = ReadManifest(*storage_, Numbered(kManifest, number));
    if (manifest.ok()) {
      passed.insert(manifest->damaged_manifests().begin(), manifest->damaged_manifests().end());
      if (!NeedsAny(*manifest, damaged_parts)) {
        manifest->mutable_damaged_manifests()->Assign(passed.lower_bound(numbers[0]), passed.end());
        usable.manifest = *std::move(manifest);
        return usable;
      }
    } else if (absl::IsDataLoss(manifest.status())) {
      usable.damage.push_back(Message(manifest.status()));
    } else {
      // A running job may have pruned it since the listing.
      OARLOCK_ASSIGN(const int64_t highest, Highest(kManifest));
      if (highest != numbers.back()) return LatestUsable(damaged_parts);
      return manifest.status();
    }
    passed.insert(number);
  }
  if (numbers.empty()) {
    OARLOCK_TRY(CheckNeverTrained());
    return usable;
  }
  usable.damage.push_back(Cat("no checkpoint in ", dir_,
                              " is whole; put back what is named, or train into another folder"));
  return Error(StatusCode::kDataLoss, absl::StrJoin(usable.damage, "; "));
}

Status CheckpointStore::CheckNeverTrained() const {
  // Only the parts of step 0 are written before the first manifest.
  OARLOCK_ASSIGN(const std::vector<std::string> parts, storage_->List(dir_ + "/parts"));
  for (const std::string& part : parts) {
    if (!NumberIn(part, kPart, true) || part.find("-step0-") != std::string::npos) continue;
    return Error(StatusCode::kDataLoss, dir_,
                 " holds trained parts but no manifest; put one back, ",
                 "or train into another folder, or start anew with --overwrite");
  }
  return OkStatus();
}

StatusOr<int64_t> CheckpointStore::Claim() {
  token_ = Cat(absl::Dec(std::random_device()(), absl::kZeroPad10));
  for (;;) {
    OARLOCK_ASSIGN(const int64_t highest, Highest(kGeneration));
    // A copy of a job may have left the claims behind.
    OARLOCK_ASSIGN(const Usable latest, LatestUsable());
    const int64_t next = std::max(highest, latest.manifest ? latest.manifest->generation() : 0) + 1;
    const Status claimed =
        storage_->CreateIfAbsent(Numbered(kGeneration, next), kGenerationFormat.Seal(token_));
    if (absl::IsAlreadyExists(claimed)) continue;
    OARLOCK_TRY(claimed);
    return generation_ = next;
  }
}

Status CheckpointStore::CheckOwned() const {
  const StatusOr<std::string> claim = storage_->ReadAll(Numbered(kGeneration, generation_));
  OARLOCK_TRY(absl::IsNotFound(claim.status()) ? OkStatus() : claim.status());
  if (!claim.ok() || *claim != kGenerationFormat.Seal(token_)) return FolderIsLost(dir_);
  OARLOCK_ASSIGN(const int64_t highest, Highest(kGeneration));
  if (highest <= generation_) return OkStatus();
  return Error(StatusCode::kPermissionDenied, "another master (generation ", highest,
               ") has taken over this job");
}

std::string CheckpointStore::PartName(int64_t view, int64_t step, std::string_view writer) const {
  return Cat(kPart, generation_, "-v", view, token_, "-step", step, "-", writer);
}

// Many manifests share an archive, so a second copy keeps one damaged file from taking them all.
Status CheckpointStore::StoreArchive(const Archive& archive, int64_t step) {
  const auto is_there = [&](const std::string& name) {
    return storage_->IsFile(Cat(dir_, "/parts/", name));
  };
  if (archive == stored_archive_ && std::ranges::all_of(archive_parts_, is_there))
    return OkStatus();
  // Writing would make a folder that is gone anew.
  OARLOCK_TRY(CheckOwned());
  std::vector<std::string> names;
  for (int copy = 0; copy < 2 && !archive.empty(); ++copy) {
    names.push_back(PartName(/*view=*/0, step, Cat("archive", archives_written_++)));
    OARLOCK_TRY(archive.Write(*storage_, Cat(dir_, "/parts/", names.back())));
  }
  stored_archive_ = archive;
  archive_parts_ = std::move(names);
  return OkStatus();
}

Status CheckpointStore::Commit(const pb::Manifest& manifest, int keep, const std::string& spared,
                               const Archive& archive) {
  const Activity activity("save");
  OARLOCK_TRY(StoreArchive(archive, manifest.progress().step()));
  pb::Manifest stamped = manifest;
  stamped.set_generation(generation_);
  stamped.set_key_version(manifest.job().data().key_version());
  stamped.set_tablets(kTablets);
  stamped.mutable_archive_parts()->Assign(archive_parts_.begin(), archive_parts_.end());
  const std::string bytes = kManifestFormat.Seal(stamped.SerializeAsString());
  for (;;) {
    // The number is read before the check. A master that is fenced after it can only race for a
    // number that its successor's first commit takes or passes.
    OARLOCK_ASSIGN(const int64_t highest, Highest(kManifest));
    OARLOCK_TRY(CheckOwned());
    // An earlier copy of the folder has the claim too, but not the parts that came since.
    if (highest < committed_number_) return FolderIsLost(dir_);
    const Status created = storage_->CreateIfAbsent(Numbered(kManifest, highest + 1), bytes);
    if (absl::IsAlreadyExists(created)) continue;
    OARLOCK_TRY(created);
    committed_number_ = highest + 1;
    break;
  }
  const Status pruned = Prune(manifest, keep, spared);
  if (!pruned.ok()) LogWarning("old checkpoints were not removed: ", Message(pruned));
  return OkStatus();
}

Status CheckpointStore::GoBackTo(pb::Manifest earlier) {
  OARLOCK_ASSIGN(const std::vector<std::string> standing, Manifests());
  OARLOCK_ASSIGN(const std::vector<int64_t> numbers, Numbers(kManifest));
  earlier.clear_damaged_manifests();
  for (const int64_t number : numbers) {
    const std::string path = Numbered(kManifest, number);
    const StatusOr<pb::Manifest> manifest = ReadManifest(*storage_, path);
    OARLOCK_TRY(absl::IsDataLoss(manifest.status()) ? OkStatus() : manifest.status());
    if (!manifest.ok() || manifest->progress().step() >= earlier.progress().step() ||
        std::ranges::count(standing, path) == 0) {
      earlier.add_damaged_manifests(number);
    }
  }
  const Archive archive = Archive().Absorb(earlier);
  return Commit(earlier, earlier.job().checkpoint().keep(), /*spared=*/"", archive);
}

Status CheckpointStore::Clear() {
  OARLOCK_ASSIGN(const std::vector<std::string> names, storage_->List(dir_));
  // The oldest go first, so that a cut never leaves an earlier checkpoint as the job's latest.
  for (const std::string& name : names) {
    if (!name.starts_with(kTag) && !NumberIn(name, kManifest, false)) continue;
    OARLOCK_TRY(storage_->Remove(Cat(dir_, "/", name)));
  }
  OARLOCK_ASSIGN(const std::vector<std::string> parts, storage_->List(dir_ + "/parts"));
  for (const std::string& part : parts) {
    if (!NumberIn(part, kPart, true)) continue;
    OARLOCK_TRY(storage_->Remove(Cat(dir_, "/parts/", part)));
  }
  return OkStatus();
}

std::string CheckpointStore::TagPath(std::string_view name) const {
  return Cat(dir_, "/", kTag, name);
}

StatusOr<std::vector<std::string>> CheckpointStore::Tags() const {
  OARLOCK_ASSIGN(std::vector<std::string> names, storage_->List(dir_));
  std::erase_if(names, [](const std::string& name) { return !name.starts_with(kTag); });
  for (std::string& name : names) name.erase(0, kTag.size());
  return names;
}

Status CheckpointStore::Tag(const std::string& manifest_path, std::string_view name) {
  OARLOCK_ASSIGN(const std::string bytes, storage_->ReadAll(manifest_path));
  OARLOCK_TRY(storage_->CreateIfAbsent(TagPath(name), bytes));
  // A job removes manifests, then reads the tags, and only then removes parts. So if the manifest
  // is still there, the job will see the tag in time.
  Status still_there = storage_->Stat(manifest_path).status();
  if (!still_there.ok()) storage_->Remove(TagPath(name)).IgnoreError();
  return still_there;
}

Status CheckpointStore::Prune(const pb::Manifest& latest, int keep, const std::string& spared) {
  OARLOCK_ASSIGN(const std::vector<int64_t> numbers, Numbers(kManifest));
  OARLOCK_TRY(CheckOwned());
  std::set<std::string> latest_parts;
  for (const pb::Part& part : latest.parts()) latest_parts.insert(part.name());
  std::set<std::string> named = {spared};
  bool has_other_base = false;
  int places = std::max(keep, 2);
  std::set<int64_t> kept_ends;  // Their steps.
  for (const int64_t number : std::views::reverse(numbers)) {
    const std::string path = Numbered(kManifest, number);
    const StatusOr<pb::Manifest> manifest = ReadWithoutArchive(*storage_, path);
    OARLOCK_TRY(absl::IsDataLoss(manifest.status()) ? OkStatus() : manifest.status());
    // A damaged checkpoint does not count, and stays as long as those around it.
    const bool whole = manifest.ok() && !WentBackPast(latest, number);
    has_other_base |= whole && !NeedsAny(*manifest, latest_parts);
    const bool has_place = places > 1 || (places == 1 && (!whole || has_other_base));
    const bool is_kept_end = whole && EndsPartition(*manifest) &&
                             std::ssize(kept_ends) < latest.job().checkpoint().keep_partitions() &&
                             kept_ends.insert(manifest->progress().step()).second;
    if (!has_place && !is_kept_end) {
      OARLOCK_TRY(storage_->Remove(path));
      continue;
    }
    places -= whole && has_place ? 1 : 0;
    if (manifest.ok()) AddPartNames(*manifest, named);
  }
  return DropUnnamedParts(std::move(named));
}

Status CheckpointStore::DropUnnamedParts(std::set<std::string> named) {
  OARLOCK_ASSIGN(const std::vector<std::string> tags, Tags());
  for (const std::string& tag : tags) {
    const StatusOr<pb::Manifest> manifest = ReadWithoutArchive(*storage_, TagPath(tag));
    if (absl::IsDataLoss(manifest.status()) || absl::IsNotFound(manifest.status())) continue;
    OARLOCK_TRY(manifest.status());
    AddPartNames(*manifest, named);
  }
  OARLOCK_ASSIGN(const std::vector<std::string> parts, storage_->List(dir_ + "/parts"));
  for (const std::string& part : parts) {
    const std::optional<int64_t> generation = NumberIn(part, kPart, true);
    if (!generation || *generation > generation_ || named.contains(part)) continue;
    OARLOCK_TRY(storage_->Remove(Cat(dir_, "/parts/", part)));
  }
  return OkStatus();
}

}  // namespace oarlock
