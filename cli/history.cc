#include "cli/history.h"

#include <absl/strings/ascii.h>

#include "base/any_storage.h"
#include "checkpoint/address.h"
#include "checkpoint/part.h"
#include "cli/output.h"
#include "data/files/partitions.h"
#include "master/summary.h"
#include "runtime/job_folder.h"

namespace oarlock {
namespace {

Status CheckTagName(const std::string& name) {
  constexpr size_t kMostBytes = 100;
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._-=").find(c) != std::string_view::npos;
  };
  if (name.size() <= kMostBytes && std::ranges::all_of(name, is_allowed) &&
      name.find_first_not_of("0123456789") != std::string::npos)
    return OkStatus();
  return Mistake(
      "a tag has up to ", kMostBytes,
      " letters, digits and any of ._-=, and not only digits, which would be a step; not ",
      Quote(name));
}

Status ListCheckpoints(Storage& storage, const CheckpointStore& store) {
  OARLOCK_ASSIGN(const std::vector<std::string> paths, store.Manifests());
  OARLOCK_ASSIGN(const std::vector<std::string> tags, store.Tags());
  std::map<int64_t, std::pair<std::string, std::string>> by_step;
  const auto add = [&](const std::string& path, const std::string& tag) {
    const StatusOr<pb::Manifest> manifest = ReadManifest(storage, path);
    if (!manifest.ok()) {
      Tell(Message(manifest.status()));
      return;
    }
    auto& [partition, names] = by_step[manifest->progress().step()];
    if (EndsPartition(*manifest)) partition = Escape(CurrentPartition(*manifest).name());
    names += names.empty() ? tag : "," + tag;
  };
  for (const std::string& path : paths) add(path, "");
  for (const std::string& tag : tags) add(store.TagPath(tag), tag);
  std::string text = "step\tend_of\ttags\n";
  for (const auto& [step, marks] : by_step)
    text += Cat(step, "\t", marks.first, "\t", marks.second, "\n");
  return Print(text);
}

Status RemoveTag(Storage& storage, const CheckpointStore& store, const std::string& name) {
  const Status found = storage.Stat(store.TagPath(name)).status();
  if (absl::IsNotFound(found)) return Mistake("there is no tag ", Quote(name));
  OARLOCK_TRY(found);
  return storage.Remove(store.TagPath(name));
}

// So that a rewind can be undone. Returns the name of a tag that has the checkpoint.
StatusOr<std::string> KeepBeforeRewind(Storage& storage, CheckpointStore& store,
                                       const std::string& manifest_path) {
  OARLOCK_ASSIGN(const std::string manifest, storage.ReadAll(manifest_path));
  for (int number = 1;; ++number) {
    std::string name = Cat("before-rewind", number > 1 ? Cat("-", number) : "");
    Status tagged = store.Tag(manifest_path, name);
    if (tagged.ok() || storage.ReadAll(store.TagPath(name)).value_or("") == manifest) return name;
    if (!absl::IsAlreadyExists(tagged)) return tagged;
  }
}

Status Tag(const TagOptions& options) {
  AnyStorage storage;
  const CheckpointAddress address = CheckpointAddress::Parse(storage, options.address);
  CheckpointStore store(&storage, CheckpointDir(address.job_dir));
  OARLOCK_ASSIGN(const FoundCheckpoint found, FindCheckpoint(storage, address));
  if (options.name.empty())
    return options.remove ? Mistake("--delete needs the tag's name")
                          : ListCheckpoints(storage, store);
  OARLOCK_TRY(CheckTagName(options.name));
  if (options.remove) return RemoveTag(storage, store, options.name);
  Status status = store.Tag(found.path, options.name);
  if (absl::IsAlreadyExists(status))
    return Mistake("the tag ", Quote(options.name), " is taken; to move it, first --delete it");
  if (absl::IsNotFound(status))
    return Tag(options);  // The job has dropped that checkpoint meanwhile.
  if (status.ok())
    Tell("tagged step ", WithCommas(found.manifest.progress().step()), " as ", options.name);
  return status;
}

}  // namespace

StatusOr<int> TagCommand(const TagOptions& options) {
  OARLOCK_TRY(Tag(options));
  return 0;
}

StatusOr<int> RewindCommand(const std::string& address) {
  AnyStorage storage;
  const CheckpointAddress target = CheckpointAddress::Parse(storage, address);
  OARLOCK_TRY(FindCheckpoint(storage, {target.job_dir}).status());
  if (!target.when)
    return Mistake(
        "say where to go back to, as DIR@STEP, DIR@TAG or DIR@PARTITION; `oarlock tag DIR` lists "
        "them");
  const std::string job_dir = CanonicalDir(target.job_dir);
  OARLOCK_ASSIGN(const Descriptor claim, ClaimLaunch(storage, job_dir, {}));
  OARLOCK_ASSIGN(const FoundCheckpoint latest, FindCheckpoint(storage, {target.job_dir}));
  OARLOCK_ASSIGN(FoundCheckpoint found, FindCheckpoint(storage, target));
  pb::Manifest& manifest = found.manifest;
  CheckpointStore store(&storage, CheckpointDir(job_dir));
  for (const pb::Part& part : manifest.parts()) {
    OARLOCK_TRY(PartReader::Open(storage, store.dir(), part).status());
  }
  const int64_t step = manifest.progress().step();
  pb::Intervention& record = *manifest.add_interventions();
  record.set_at_step(latest.manifest.progress().step());
  record.set_rewound_to_step(step);
  OARLOCK_ASSIGN(const std::string tag, KeepBeforeRewind(storage, store, latest.path));
  OARLOCK_TRY(store.Claim().status());
  // The next master begins a run of its own, even if the last was killed.
  OARLOCK_TRY(storage.Remove(ContactPath(job_dir)));
  OARLOCK_TRY(storage.Remove(SummaryPath(job_dir)));
  OARLOCK_TRY(store.GoBackTo(std::move(manifest)));
  Tell("went back from step ", WithCommas(latest.manifest.progress().step()), " to step ",
       WithCommas(step), "; `oarlock train` goes on from there");
  Tell("to undo this, run `oarlock rewind ", target.job_dir, "@", tag,
       "`; to free that checkpoint, run `oarlock tag ", target.job_dir, " ", tag, " --delete`");
  return 0;
}

}  // namespace oarlock
