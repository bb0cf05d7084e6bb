#include "preflight/partition_history.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "checkpoint/store.h"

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

bool DifferOnlyInDigits(std::string a, std::string b) {
  for (std::string* text : {&a, &b})
    std::erase_if(*text, [](char c) { return c >= '0' && c <= '9'; });
  return a == b;
}

// Such as two days of one log, however the files in each day's folder are named.
bool AreOfOneSeries(const std::string& a, const std::string& b) {
  return DifferOnlyInDigits(a, b) ||
         (RootOf(a) != RootOf(b) && DifferOnlyInDigits(RootOf(a), RootOf(b)));
}

// Where `entry` may lie if it has moved to the series of `sibling`. It keeps one or more of the
// names at its end that are like the sibling's.
Paths PlacesBeside(const std::string& entry, const std::string& sibling) {
  const Paths own = absl::StrSplit(entry, '/');
  Paths names = absl::StrSplit(sibling, '/');
  Paths places;
  for (size_t kept = 1; kept <= std::min(own.size(), names.size()); ++kept) {
    std::string& name = names[names.size() - kept];
    if (!DifferOnlyInDigits(name, own[own.size() - kept])) break;
    name = own[own.size() - kept];
    places.push_back(absl::StrJoin(names, "/"));
  }
  return places;
}

using Groups = std::map<std::string, PartitionGroup>;  // By entry.
using PartitionList = google::protobuf::RepeatedPtrField<pb::DataPartition>;

Groups GroupsOf(PartitionList& partitions, Groups earlier = {}) {
  for (pb::DataPartition& partition : partitions) earlier[partition.entry()].push_back(&partition);
  return earlier;
}

Groups OwnGroups(pb::Manifest& manifest) { return GroupsOf(*manifest.mutable_data_partitions()); }

// The entries that the job knows from its parent, with the late files that it has trained of them.
Groups InheritedGroups(pb::Manifest& manifest) {
  if (!manifest.has_parent()) return {};
  Groups groups = GroupsOf(*manifest.mutable_data_partitions(),
                           GroupsOf(*manifest.mutable_parent()->mutable_partitions()));
  for (const pb::DataPartition& partition : manifest.data_partitions()) {
    if (!partition.is_late()) groups.erase(partition.entry());
  }
  std::erase_if(groups, [](const auto& each) {
    return each.second[0]->is_late() || each.second[0]->files().empty();
  });
  return groups;
}

Paths ExclusionsOf(const pb::DataConfig& data) {
  return {data.exclude().begin(), data.exclude().end()};
}

}  // namespace

StatusOr<PartitionHistory::Finding> PartitionHistory::Examine(const std::string& entry,
                                                              const PartitionGroup& group,
                                                              bool trusts_names) {
  for (const std::string& path : data_.eval()) {
    if (Reaches(path, group[0]->entry())) HoldOut(path, *group[0]);
  }
  return examiner_.Examine(entry, group, ExclusionsOf(data_), trusts_names);
}

StatusOr<std::map<std::string, std::string>> PartitionHistory::FindMoved(pb::Manifest& manifest) {
  const std::set<std::string> listed(data_.train().begin(), data_.train().end());
  const Groups groups = OwnGroups(manifest);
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
        const PartitionGroup& group = groups.at(before);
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
  for (const auto& [entry, group] : InheritedGroups(manifest)) {
    if (NamesAnything(entry)) continue;
    for (const std::string& place : PlacesBeside(entry, data_.train(0))) {
      OARLOCK_ASSIGN(const Finding found, Examine(place, group));
      if (found.trained.empty()) continue;
      moved[entry] = place;
      break;
    }
  }
  return moved;
}

StatusOr<int64_t> PartitionHistory::Locate(pb::Manifest& manifest) {
  OARLOCK_ASSIGN(const auto moved, FindMoved(manifest));
  if (moved.empty()) return 0;
  const std::string root = RootOf(CurrentPartition(manifest).entry());
  const auto follow = [&](PartitionList& partitions) {
    for (pb::DataPartition& partition : partitions) {
      if (moved.contains(partition.entry())) partition.set_entry(moved.at(partition.entry()));
    }
  };
  follow(*manifest.mutable_data_partitions());
  if (manifest.has_parent()) follow(*manifest.mutable_parent()->mutable_partitions());
  for (pb::DataFile& file : *manifest.mutable_files())
    file.mutable_path()->replace(0, root.size(), RootOf(CurrentPartition(manifest).entry()));
  if (!manifest.has_job()) return std::ssize(moved);
  pb::DataConfig& saved = *manifest.mutable_job()->mutable_data();
  for (std::string& entry : *saved.mutable_train())
    entry = moved.contains(entry) ? moved.at(entry) : moves_.PlaceOf(entry).value_or(entry);
  moves_.FollowExclusions(saved);
  return std::ssize(moved);
}

void PartitionHistory::Report(const pb::DataPartition& first, bool can_rewind, Finding found,
                              std::vector<NextPartition>& late, Review& review) {
  const std::string& entry = first.entry();
  const std::string name = Escape(first.name());
  // A file that is an entry of its own has its own turn.
  std::erase_if(found.untrained, [&](const std::string& path) {
    return path != entry && std::ranges::count(data_.train(), path) > 0;
  });
  if (!found.listed.ok() && !storage_.List(RootOf(entry)).value_or(Paths()).empty())
    review.notes.push_back(Cat("not looked at for late files: ", Message(found.listed)));
  if (!found.change.empty() && !IsAccepted(data_, first, ":rewritten")) {
    review.rewritten.push_back(
        Cat("partition ", name, " has been rewritten since it was trained: ", found.change,
            ". To train it in place of the old rows, ",
            can_rewind ? "rewind to before it"
                       : "train it anew from a model before it, as by --overwrite for its own job",
            ". To keep the model as it is, set data.exclude: ", Escape(entry),
            ". To train its changed files on top, set data.accept: ", name, ":rewritten"));
  } else if (!found.untrained.empty()) {
    for (pb::TrainedFile* file : found.gone) file->set_is_replaced(true);
    late.push_back({entry, std::move(found.untrained)});
  }
}

Status PartitionHistory::CompareOwn(pb::Manifest& manifest, Review& review) {
  Groups groups = OwnGroups(manifest);
  const auto& begun = manifest.data_partitions();
  const int64_t watched_step = begun.size() > kWatchedRemotePartitions
                                   ? begun[begun.size() - kWatchedRemotePartitions].first_step()
                                   : 0;
  for (const std::string& entry : data_.train()) {
    const auto node = groups.extract(entry);
    if (!node || node.mapped()[0]->is_late()) continue;
    const PartitionGroup& group = node.mapped();
    const bool trusts_names =
        storage_.TraitsOf(entry).is_slow && group.back()->first_step() < watched_step;
    OARLOCK_ASSIGN(Finding found, Examine(entry, group, trusts_names));
    if (entry == CurrentPartition(manifest).entry()) {
      for (pb::DataFile& file : *manifest.mutable_files()) {
        // One that is not indexed yet has no record.
        if (!IsIndexed(file)) std::erase(found.untrained, file.path());
        if (found.trained.contains(file.fingerprint()) && !storage_.Stat(file.path()).ok())
          file.set_path(found.trained[file.fingerprint()]);
      }
    }
    Report(*group[0], /*can_rewind=*/group[0]->first_step() > 0, std::move(found), review.pending,
           review);
  }
  return OkStatus();
}

// With a job for each day, no other job would train the late files of the days before.
Status PartitionHistory::CompareParents(pb::Manifest& manifest, std::vector<NextPartition>& late,
                                        Review& review) {
  Groups groups = InheritedGroups(manifest);
  // Those that the job has yet to train as its own.
  for (const std::string& entry : PendingEntries(data_, manifest)) groups.erase(entry);
  std::string unwatched;
  for (const pb::DataPartition& partition : manifest.parent().partitions()) {
    const std::string& entry = partition.entry();
    const auto node = groups.extract(entry);
    const bool is_of_series = AreOfOneSeries(entry, data_.train(0));
    if (!is_of_series || (partition.files().empty() && partition.rows() > 0)) unwatched = entry;
    if (!node || !is_of_series) continue;
    const PartitionGroup& group = node.mapped();
    OARLOCK_ASSIGN(Finding found, Examine(entry, group));
    // The job was not given this entry, so it lets a compaction be. A file that the parent read for
    // other features has another fingerprint, and is known in this way too.
    if (!found.change.empty() && found.more_rows == 0) {
      review.notes.push_back(Cat("partition ", Escape(partition.name()),
                                 " has other files with as many rows, which count as trained"));
      examiner_.Adopt(found, *group[0]);
      OARLOCK_ASSIGN(found, Examine(entry, group));
    }
    for (const pb::DataFile& file : manifest.files()) {
      if (!IsIndexed(file)) std::erase(found.untrained, file.path());
    }
    Report(partition, /*can_rewind=*/false, std::move(found), late, review);
  }
  if (!unwatched.empty()) {
    review.notes.push_back(Cat("not looked at for late files: the parent's ", Escape(unwatched),
                               ", which is of another series or has no list of its files"));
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
  for (const auto& [entry, group] : OwnGroups(manifest)) {
    if (group[0]->end_step() == 0 || (!Covers(path, entry) && !Covers(entry, path))) continue;
    // The files are seen as they would be without this exclusion.
    OARLOCK_ASSIGN(const Finding found,
                   examiner_.Examine(entry, group, ExclusionsOf(manifest.job().data())));
    if (!found.change.empty()) continue;
    const auto is_covered = [&](const std::string& file) { return Covers(path, file); };
    if (std::ranges::none_of(found.untrained, is_covered) ||
        std::ranges::any_of(found.trained | std::views::values, is_covered))
      return true;
  }
  return false;
}

}  // namespace oarlock
