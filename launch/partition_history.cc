#include "launch/partition_history.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>

#include "base/hash.h"
#include "checkpoint/store.h"
#include "data/index.h"
#include "launch/job_folder.h"

namespace oarlock {
namespace {

// In an object store each look at a file is a request, so older partitions are only listed.
constexpr int kWatchedRemotePartitions = 31;

// A first partition may be named after its file, as in DAY/clicks.csv.
bool HasName(const std::string& entry, const std::string& name) {
  return (entry + "/").find(Cat("/", name, "/")) != std::string::npos;
}

}  // namespace

std::map<std::string, PartitionHistory::Group> PartitionHistory::GroupsOf(pb::Manifest& manifest) {
  std::map<std::string, Group> groups;
  for (pb::DataPartition& partition : *manifest.mutable_data_partitions())
    groups[partition.entry()].push_back(&partition);
  return groups;
}

StatusOr<pb::DataFile> PartitionHistory::Read(const std::string& path) {
  OARLOCK_ASSIGN(const FileInfo info, storage_.Stat(path));
  pb::DataFile& file = read_[path];
  if (file.stamp() == info.stamp) return file;
  OARLOCK_ASSIGN(const pb::FileIndex index,
                 IndexFile(storage_, path, data_, {.cache_dir = CacheDir()}));
  return file = index.file();
}

// For a partition that has only its fingerprint: its files are the first few that give it.
Status PartitionHistory::RecordFiles(const std::string& entry, const Paths& paths,
                                     pb::DataPartition& partition) {
  uint64_t fingerprint = 0;
  for (const std::string& path : paths) {
    if (IsExcluded(data_, path)) continue;
    const StatusOr<pb::DataFile> file = Read(path);
    if (absl::IsInvalidArgument(file.status())) break;
    OARLOCK_TRY(file.status());
    *partition.add_files() = RecordOf(entry, *file);
    fingerprint = WithFile(fingerprint, *file);
    if (fingerprint == partition.fingerprint()) return OkStatus();
  }
  partition.clear_files();
  return OkStatus();
}

StatusOr<PartitionHistory::Finding> PartitionHistory::Examine(const std::string& entry,
                                                              const Group& group,
                                                              bool trusts_names) {
  Finding found;
  const StatusOr<Paths> paths = files_.OfEntry(entry, finder_);
  if (absl::IsInvalidArgument(paths.status())) return Finding{.listed = paths.status()};
  OARLOCK_TRY(paths.status());
  if (pb::DataPartition& first = *group[0]; first.rows() > 0 && first.files().empty()) {
    OARLOCK_TRY(RecordFiles(entry, *paths, first));
    if (first.files().empty() && group.size() == 1) found.change = "its files differ";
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
  std::set<uint64_t> names;
  for (const std::string& path : *paths) {
    pb::DataFile file;
    file.set_path(path);
    const uint64_t name = RecordOf(entry, file).name();
    names.insert(name);
    if (IsExcluded(data_, path)) continue;
    const auto [begin, end] = by_name.equal_range(name);
    const uint64_t stamp =
        trusts_names ? 0 : Hash64(storage_.Stat(path).value_or(FileInfo()).stamp);
    const auto same = std::find_if(begin, end, [&](const auto& each) {
      return trusts_names || each.second->stamp() == stamp;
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
  }
  // Files that are only gone may have been archived. With others in their place, as after a
  // compaction, nothing tells which rows are new.
  const bool has_lost_one = std::ranges::any_of(by_name, [&](const auto& each) {
    return !names.contains(each.first) && !found.trained.contains(each.second->fingerprint());
  });
  if (found.change.empty() && has_lost_one && !found.untrained.empty())
    found.change = Cat("a file is gone, and ", Escape(found.untrained[0]), " is new");
  return found;
}

void PartitionHistory::Move(const std::string& from, const std::string& to,
                            pb::Manifest& manifest) {
  moves_.Learn(RootOf(from), RootOf(to));
  const std::set<std::string> listed(data_.train().begin(), data_.train().end());
  const auto follow = [&](std::string& entry) {
    if (listed.contains(entry)) return;
    entry = entry == from ? to : moves_.PlaceOf(entry).value_or(entry);
  };
  const std::string current = RootOf(CurrentPartition(manifest).entry());
  for (pb::DataPartition& partition : *manifest.mutable_data_partitions())
    follow(*partition.mutable_entry());
  for (std::string& entry : *manifest.mutable_job()->mutable_data()->mutable_train()) follow(entry);
  for (pb::DataFile& file : *manifest.mutable_files())
    file.mutable_path()->replace(0, current.size(), RootOf(CurrentPartition(manifest).entry()));
  moves_.FollowExclusions(*manifest.mutable_job()->mutable_data());
  moves_.FollowExclusions(data_);
}

Status PartitionHistory::Locate(pb::Manifest& manifest) {
  const std::set<std::string> listed(data_.train().begin(), data_.train().end());
  std::map<std::string, Group> groups = GroupsOf(manifest);
  // Those whose entry the job no longer lists, by the last part of their name.
  std::multimap<std::string, const pb::DataPartition*> unlisted;
  for (const auto& [entry, group] : groups) {
    const std::string& name = group[0]->name();
    if (!listed.contains(entry)) unlisted.emplace(name.substr(name.rfind('/') + 1), group[0]);
  }
  for (const std::string& entry : Paths(data_.train().begin(), data_.train().end())) {
    for (const auto part : absl::StrSplit(entry, '/')) {
      const auto [begin, end] = unlisted.equal_range(std::string(part));
      for (auto each = begin; each != end && !groups.contains(entry); ++each) {
        const std::string before = each->second->entry();
        if (listed.contains(before) || !HasName(entry, each->second->name())) continue;
        // The records stay as they are unless it is the same partition.
        std::vector<pb::DataPartition> copies;
        for (const pb::DataPartition* partition : groups.at(before)) copies.push_back(*partition);
        Group trial;
        for (pb::DataPartition& copy : copies) trial.push_back(&copy);
        OARLOCK_ASSIGN(const Finding found, Examine(entry, trial));
        if (found.trained.empty() && RootOf(before) != RootOf(entry)) continue;
        Move(before, entry, manifest);
        groups = GroupsOf(manifest);
      }
    }
  }
  return OkStatus();
}

StatusOr<PartitionHistory::Review> PartitionHistory::Compare(pb::Manifest& manifest) {
  Review review;
  std::map<std::string, Group> groups = GroupsOf(manifest);
  const auto& begun = manifest.data_partitions();
  const int64_t watched_step = begun.size() > kWatchedRemotePartitions
                                   ? begun[begun.size() - kWatchedRemotePartitions].first_step()
                                   : 0;
  for (const std::string& entry : data_.train()) {
    const auto node = groups.extract(entry);
    if (!node || IsExcluded(data_, entry)) continue;
    const Group& group = node.mapped();
    OARLOCK_ASSIGN(
        Finding found,
        Examine(entry, group, IsRemote(entry) && group.back()->first_step() < watched_step));
    if (entry == CurrentPartition(manifest).entry()) {
      for (pb::DataFile& file : *manifest.mutable_files()) {
        // One that is not indexed yet has no record.
        if (!IsIndexed(file)) std::erase(found.untrained, file.path());
        if (found.trained.contains(file.fingerprint()) && !storage_.Stat(file.path()).ok())
          file.set_path(found.trained[file.fingerprint()]);
      }
    }
    const std::string name = Escape(group[0]->name());
    if (!found.listed.ok() && !storage_.List(RootOf(entry)).value_or(Paths()).empty())
      review.notes.push_back(Cat("not looked at for late files: ", Message(found.listed)));
    if (!found.change.empty() && !IsAccepted(data_, *group[0])) {
      review.rewritten.push_back(
          Cat("partition ", name, " has been rewritten since it was trained: ", found.change,
              ". To train it in place of the old rows, rewind to before it. To keep the model as "
              "it is, "
              "set data.exclude: ",
              Escape(entry), ". To train its changed files on top, set data.accept: ", name));
    } else if (!found.untrained.empty()) {
      review.notes.push_back(Cat("partition ", name, " has ",
                                 Count(std::ssize(found.untrained), "late file"), ", such as ",
                                 Escape(found.untrained[0])));
      review.pending.push_back({entry, std::move(found.untrained)});
    }
  }
  for (std::string& entry : PendingEntries(data_, manifest))
    review.pending.push_back({std::move(entry)});
  return review;
}

StatusOr<bool> PartitionHistory::IsTrained(const std::string& path, pb::Manifest manifest) {
  // The files are seen as they would be without this exclusion.
  const pb::DataConfig data = data_;
  *data_.mutable_exclude() = manifest.job().data().exclude();
  const absl::Cleanup restore = [&] { data_ = data; };
  for (const auto& [entry, group] : GroupsOf(manifest)) {
    if (group[0]->end_step() == 0 || (!Covers(path, entry) && !Covers(entry, path))) continue;
    OARLOCK_ASSIGN(const Finding found, Examine(entry, group));
    if (!found.change.empty()) continue;
    const auto is_covered = [&](const std::string& file) { return Covers(path, file); };
    if (std::ranges::none_of(found.untrained, is_covered) ||
        std::ranges::any_of(found.trained | std::views::values, is_covered))
      return true;
  }
  return false;
}

}  // namespace oarlock
