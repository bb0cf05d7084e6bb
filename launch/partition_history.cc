#include "launch/partition_history.h"

#include <algorithm>
#include <filesystem>
#include <numeric>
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

// A file keeps its name when it is compressed.
std::string WithoutPacking(std::string name) {
  for (const std::string_view ending : {".gz", ".zst", ".zstd"}) {
    if (name.ends_with(ending)) name.resize(name.size() - ending.size());
  }
  return name;
}

bool HasName(const std::string& entry, const std::string& name) {
  return (WithoutPacking(entry) + "/").find(Cat("/", WithoutPacking(name), "/")) !=
         std::string::npos;
}

// Such as two days of one log: they differ only in digits.
bool AreOfOneSeries(std::string a, std::string b) {
  for (std::string* entry : {&a, &b})
    std::erase_if(*entry, [](char c) { return c >= '0' && c <= '9'; });
  return a == b;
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

// For a partition that has only its fingerprint. Late files are the newest, or the last by name, so
// its own are the first in one of those orders that have as many rows.
StatusOr<int64_t> PartitionHistory::RecordFiles(const std::string& entry,
                                                pb::DataPartition& partition) {
  // It may have trained files that data.eval has too.
  OARLOCK_ASSIGN(const Paths paths, finder_.Expand(entry));
  std::vector<pb::DataFile> files;
  std::vector<std::filesystem::file_time_type> times;
  for (const std::string& path : paths) {
    if (IsExcluded(data_, path)) continue;
    const StatusOr<pb::DataFile> file = Read(path);
    if (absl::IsInvalidArgument(file.status())) continue;
    OARLOCK_TRY(file.status());
    files.push_back(*file);
    std::error_code error;
    times.push_back(std::filesystem::last_write_time(path, error));
  }
  std::vector<size_t> order(files.size());
  std::iota(order.begin(), order.end(), 0);
  int64_t rows = 0;
  for (const bool is_by_time : {false, true}) {
    if (is_by_time) std::ranges::sort(order, {}, [&](size_t i) { return std::pair(times[i], i); });
    std::set<size_t> taken;
    rows = 0;
    for (const size_t next : order) {
      taken.insert(next);
      rows += files[next].rows();
      if (rows != partition.rows()) continue;
      uint64_t fingerprint = 0;
      for (const size_t i : taken) fingerprint = WithFile(fingerprint, files[i]);
      if (fingerprint != partition.fingerprint()) continue;
      for (const size_t i : taken) *partition.add_files() = RecordOf(entry, files[i]);
      return rows;
    }
  }
  return rows;
}

StatusOr<PartitionHistory::Finding> PartitionHistory::Examine(const std::string& entry,
                                                              const Group& group,
                                                              bool trusts_names) {
  Finding found;
  const StatusOr<Paths> paths = files_.OfEntry(entry, finder_);
  if (absl::IsInvalidArgument(paths.status())) return Finding{.listed = paths.status()};
  OARLOCK_TRY(paths.status());
  if (pb::DataPartition& first = *group[0]; first.rows() > 0 && first.files().empty()) {
    OARLOCK_ASSIGN(const int64_t rows, RecordFiles(entry, first));
    if (first.files().empty() && group.size() == 1) {
      if (rows < first.rows())
        return Finding{.listed = Mistake(Escape(entry), " has fewer rows than were trained")};
      found.change = "its files differ, and as the job has no list of them, all count as changed";
    }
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
    if (read.ok()) found.more_rows += read->rows();
  }
  // Files that are only gone may have been archived. With others in their place, as after a
  // compaction, nothing tells which rows are new.
  bool has_lost_one = false;
  for (const auto& [name, file] : by_name) {
    if (names.contains(name) || found.trained.contains(file->fingerprint())) continue;
    has_lost_one = true;
    found.more_rows -= file->rows();
  }
  if (found.change.empty() && has_lost_one && !found.untrained.empty())
    found.change = Cat("a file is gone, and ", Escape(found.untrained[0]), " is new");
  return found;
}

StatusOr<std::map<std::string, std::string>> PartitionHistory::FindMoved(pb::Manifest& manifest) {
  const std::set<std::string> listed(data_.train().begin(), data_.train().end());
  const std::map<std::string, Group> groups = GroupsOf(manifest);
  std::set<std::string> met;
  // The entries that the job no longer lists, by the last part of their name.
  std::multimap<std::string, std::string> unlisted;
  for (const auto& [entry, group] : groups) {
    met.insert(entry);
    const std::string& name = group[0]->name();
    if (!listed.contains(entry) && !group[0]->is_late())
      unlisted.emplace(WithoutPacking(name.substr(name.rfind('/') + 1)), entry);
  }
  std::map<std::string, std::string> moved;
  for (const std::string& entry : data_.train()) {
    for (const auto part : absl::StrSplit(entry, '/')) {
      const auto [begin, end] = unlisted.equal_range(WithoutPacking(std::string(part)));
      for (auto each = begin; each != end && !met.contains(entry); ++each) {
        const std::string& before = each->second;
        const Group& group = groups.at(before);
        if (listed.contains(moved[before]) || !HasName(entry, group[0]->name())) continue;
        OARLOCK_ASSIGN(const Finding found, Examine(entry, group));
        if (found.trained.empty() && RootOf(before) != RootOf(entry)) continue;
        met.insert(moved[before] = entry);
        if (!moves_.Learn(RootOf(before), RootOf(entry))) continue;
        // Its neighbours have moved too, even those that are rewritten or gone.
        moves_.FollowExclusions(data_);
        for (const std::string& other : unlisted | std::views::values) {
          const std::optional<std::string> place = moves_.PlaceOf(other);
          if (place && !listed.contains(moved[other]) && met.insert(*place).second)
            moved[other] = *place;
        }
      }
    }
  }
  std::erase_if(moved, [](const auto& each) { return each.second.empty(); });
  return moved;
}

StatusOr<int64_t> PartitionHistory::Locate(pb::Manifest& manifest) {
  OARLOCK_ASSIGN(const auto moved, FindMoved(manifest));
  if (moved.empty()) return 0;
  const std::string root = RootOf(CurrentPartition(manifest).entry());
  for (pb::DataPartition& partition : *manifest.mutable_data_partitions()) {
    if (moved.contains(partition.entry())) partition.set_entry(moved.at(partition.entry()));
  }
  for (pb::DataFile& file : *manifest.mutable_files())
    file.mutable_path()->replace(0, root.size(), RootOf(CurrentPartition(manifest).entry()));
  pb::DataConfig& saved = *manifest.mutable_job()->mutable_data();
  for (std::string& entry : *saved.mutable_train())
    entry = moved.contains(entry) ? moved.at(entry) : moves_.PlaceOf(entry).value_or(entry);
  moves_.FollowExclusions(saved);
  return std::ssize(moved);
}

void PartitionHistory::Report(const pb::DataPartition& first, Finding found,
                              std::vector<NextPartition>& late, Review& review) {
  const std::string& entry = first.entry();
  const std::string name = Escape(first.name());
  if (!found.listed.ok() && !storage_.List(RootOf(entry)).value_or(Paths()).empty())
    review.notes.push_back(Cat("not looked at for late files: ", Message(found.listed)));
  if (!found.change.empty() && !IsAccepted(data_, first, ":rewritten")) {
    review.rewritten.push_back(
        Cat("partition ", name, " has been rewritten since it was trained: ", found.change,
            ". To train it in place of the old rows, first rewind the job that trained it. To keep "
            "the model as it is, set data.exclude: ",
            Escape(entry), ". To train its changed files on top, set data.accept: ", name,
            ":rewritten"));
  } else if (!found.untrained.empty()) {
    late.push_back({entry, std::move(found.untrained)});
  }
}

Status PartitionHistory::CompareOwn(pb::Manifest& manifest, Review& review) {
  std::map<std::string, Group> groups = GroupsOf(manifest);
  const auto& begun = manifest.data_partitions();
  const int64_t watched_step = begun.size() > kWatchedRemotePartitions
                                   ? begun[begun.size() - kWatchedRemotePartitions].first_step()
                                   : 0;
  for (const std::string& entry : data_.train()) {
    const auto node = groups.extract(entry);
    if (!node || IsExcluded(data_, entry) || node.mapped()[0]->is_late()) continue;
    const Group& group = node.mapped();
    const bool trusts_names = IsRemote(entry) && group.back()->first_step() < watched_step;
    OARLOCK_ASSIGN(Finding found, Examine(entry, group, trusts_names));
    if (entry == CurrentPartition(manifest).entry()) {
      for (pb::DataFile& file : *manifest.mutable_files()) {
        // One that is not indexed yet has no record.
        if (!IsIndexed(file)) std::erase(found.untrained, file.path());
        if (found.trained.contains(file.fingerprint()) && !storage_.Stat(file.path()).ok())
          file.set_path(found.trained[file.fingerprint()]);
      }
    }
    Report(*group[0], std::move(found), review.pending, review);
  }
  return OkStatus();
}

// With a job for each day, no other job would train the late files of the days before. The parent
// may have had other features, and so other fingerprints; its files are known by their names.
Status PartitionHistory::CompareParents(pb::Manifest& manifest, std::vector<NextPartition>& late,
                                        Review& review) {
  if (!manifest.has_parent()) return OkStatus();
  std::map<std::string, Group> groups;
  for (auto* list :
       {manifest.mutable_parent()->mutable_partitions(), manifest.mutable_data_partitions()}) {
    for (pb::DataPartition& partition : *list) groups[partition.entry()].push_back(&partition);
  }
  // A listed entry is the job's own, unless the job first met it for its late files.
  const std::map<std::string, Group> own = GroupsOf(manifest);
  for (const std::string& entry : data_.train()) {
    if (!own.contains(entry) || !own.at(entry)[0]->is_late()) groups.erase(entry);
  }
  for (const pb::DataPartition& partition : manifest.parent().partitions()) {
    const std::string& entry = partition.entry();
    const auto node = groups.extract(entry);
    if (!node || partition.is_late() || partition.files().empty() || IsExcluded(data_, entry) ||
        !AreOfOneSeries(entry, data_.train(0)))
      continue;
    OARLOCK_ASSIGN(Finding found, Examine(entry, node.mapped(), /*trusts_names=*/true));
    for (const pb::DataFile& file : manifest.files()) std::erase(found.untrained, file.path());
    // The job was not given this entry, so a compaction that keeps the count of rows is let be.
    if (found.change.empty() || found.more_rows != 0)
      Report(partition, std::move(found), late, review);
  }
  return OkStatus();
}

StatusOr<PartitionHistory::Review> PartitionHistory::Compare(pb::Manifest& manifest) {
  Review review;
  OARLOCK_TRY(CompareOwn(manifest, review));
  for (std::string& entry : PendingEntries(data_, manifest))
    review.pending.push_back({std::move(entry)});
  std::vector<NextPartition> late;
  OARLOCK_TRY(CompareParents(manifest, late, review));
  // A job's first partition is the one that new features are fitted on.
  const bool is_new = manifest.data_partitions().empty() && !review.pending.empty();
  review.pending.insert(review.pending.begin() + (is_new ? 1 : 0), late.begin(), late.end());
  for (const NextPartition& next : review.pending) {
    if (next.late_files.empty()) continue;
    review.notes.push_back(Cat(Escape(next.entry), " has ",
                               Count(std::ssize(next.late_files), "late file"),
                               " to train, such as ", Escape(next.late_files[0])));
  }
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
