#include "job/job_course.h"

#include <set>

#include "base/any_storage.h"
#include "data/files/partitions.h"
#include "job/check_range.h"
#include "proto/features.h"

namespace oarlock {
namespace {

using Entries = google::protobuf::RepeatedPtrField<std::string>;

Status SettleEntries(Storage& storage, const std::string& folder, Entries& entries) {
  for (const std::string& written : std::exchange(entries, {})) {
    if (written.empty()) return Mistake("it cannot hold an empty path");
    // A name that exists is taken as it is written.
    const std::string whole = FullPath(written, folder);
    if (written.find("..") == std::string::npos || storage.Stat(whole).ok() ||
        !storage.List(whole).value_or(std::vector<std::string>()).empty()) {
      *entries.Add() = whole;
      continue;
    }
    OARLOCK_ASSIGN(const std::vector<std::string> expanded, ExpandRanges(written));
    for (const std::string& entry : expanded) *entries.Add() = FullPath(entry, folder);
  }
  return OkStatus();
}

template <typename List>
void SortAndThin(List& list) {
  std::sort(list.begin(), list.end());
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

Status SettleOrder(pb::Job& job) {
  constexpr int64_t kSurveyRows = 100'000;
  constexpr int kKeptPartitions = 7;
  pb::DataConfig& data = *job.mutable_data();
  pb::CheckpointConfig& checkpoint = *job.mutable_checkpoint();
  if (data.order() == "shuffled") data.clear_order();
  if (!data.has_order()) {
    if (!data.has_survey_rows() && !checkpoint.has_keep_partitions()) return OkStatus();
    return Mistake("data.survey_rows and checkpoint.keep_partitions need data.order: by_partition");
  }
  if (data.order() != "by_partition")
    return Mistake("data.order must be shuffled or by_partition, not ", Quote(data.order()));
  if (!data.has_survey_rows()) data.set_survey_rows(kSurveyRows);
  if (!checkpoint.has_keep_partitions()) checkpoint.set_keep_partitions(kKeptPartitions);
  OARLOCK_TRY(CheckRange("data.survey_rows", data.survey_rows(), 1, 1e15));
  return CheckRange("checkpoint.keep_partitions", checkpoint.keep_partitions(), 0, 1e6);
}

Status SettleReset(pb::TrainConfig& train) {
  const std::set<std::string> parts = {"dense", "tables", "optimizer", "schedule", "statistics"};
  for (const std::string& part : std::exchange(*train.mutable_reset(), {})) {
    if (part == "weights") {
      train.add_reset("dense");
      train.add_reset("tables");
    } else if (parts.contains(part)) {
      train.add_reset(part);
    } else {
      return Mistake(
          "train.reset takes weights, dense, tables, optimizer, schedule and statistics, not ",
          Quote(part));
    }
  }
  SortAndThin(*train.mutable_reset());
  return train.reset().empty() || train.has_init_from()
             ? OkStatus()
             : Mistake("train.reset needs train.init_from");
}

}  // namespace

Status SettlePaths(Storage& storage, const std::string& folder, pb::Job& job) {
  pb::DataConfig& data = *job.mutable_data();
  for (const auto& [key, entries] : {std::pair{"data.train", data.mutable_train()},
                                     {"data.eval", data.mutable_eval()},
                                     {"data.exclude", data.mutable_exclude()}}) {
    OARLOCK_TRY(Annotate(SettleEntries(storage, folder, *entries), key));
  }
  for (pb::SparseColumn& feature : *data.mutable_sparse()) {
    if (feature.init_from().empty()) feature.clear_init_from();
    if (feature.has_init_from()) feature.set_init_from(FullPath(feature.init_from(), folder));
  }
  pb::TrainConfig& train = *job.mutable_train();
  if (train.init_from().empty()) train.clear_init_from();
  if (!train.has_init_from()) return OkStatus();
  std::string parent = train.init_from();
  while (parent.size() > 1 && parent.ends_with('/')) parent.pop_back();
  train.set_init_from(FullPath(parent, folder));
  return OkStatus();
}

Status SettleCourse(const JobContext& context, pb::Job& job) {
  pb::TrainConfig& train = *job.mutable_train();
  if (const pb::Job* saved = context.saved) {
    job.mutable_data()->mutable_exclude()->MergeFrom(saved->data().exclude());
    train.mutable_exclude_steps()->MergeFrom(saved->train().exclude_steps());
    if (!train.has_init_from() && saved->train().has_init_from()) {
      train.set_init_from(saved->train().init_from());
      if (train.reset().empty()) *train.mutable_reset() = saved->train().reset();
    }
  }
  SortAndThin(*job.mutable_data()->mutable_exclude());
  SortAndThin(*train.mutable_exclude_steps());
  for (const int64_t step : train.exclude_steps()) {
    OARLOCK_TRY(CheckRange("each of train.exclude_steps", step, 1, 1e15));
  }
  OARLOCK_TRY(SettleOrder(job));
  return SettleReset(train);
}

}  // namespace oarlock
