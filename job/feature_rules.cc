#include "job/feature_rules.h"

#include <algorithm>
#include <map>

#include <absl/strings/str_join.h>

#include "data/features/keys.h"
#include "data/formats/limits.h"
#include "job/model_rules.h"
#include "kernels/optimizer.h"
#include "proto/features.h"
#include "settings/checks.h"
#include "settings/given.h"

namespace oarlock {
namespace {

// The first of the settings that is given is a mistake.
Status Refuse(std::initializer_list<std::pair<bool, const char*>> settings, std::string_view why) {
  for (const auto& [is_given, name] : settings) {
    if (is_given) return Mistake(name, " ", why);
  }
  return OkStatus();
}

template <typename Feature>
Status Name(std::string_view key, Feature& feature) {
  if (feature.name().empty() && feature.has_column()) {
    feature.set_name(Cat(feature.column(), feature.has_part() ? "." + Spelling(feature.part()) : "",
                         feature.has_since() ? ".since." + feature.since() : ""));
  }
  if (feature.column() == feature.name()) feature.clear_column();
  return feature.name().empty() ? Mistake(key, " has a column with no name") : OkStatus();
}

Status MoveToBuckets(const pb::DenseColumn& number, pb::SparseColumn& feature) {
  OARLOCK_TRY(Refuse({{SizeOf(number) > 1, "size"},
                      {number.has_split(), "split"},
                      {!number.mean().empty(), "mean"},
                      {!number.stddev().empty(), "stddev"}},
                     "does not go with the transform bucketize"));
  feature.set_name(number.name());
  if (number.has_column()) feature.set_column(number.column());
  MarkGiven(feature, "column", HowGiven(number, "column"));
  if (number.has_part()) feature.set_part(number.part());
  if (number.has_since()) feature.set_since(number.since());
  *feature.mutable_missing() = number.missing();
  *feature.mutable_boundaries() = number.boundaries();
  if (number.has_buckets() || number.boundaries().empty()) feature.set_buckets(number.buckets());
  return OkStatus();
}

template <typename Feature>
Status CheckTime(const Feature& feature) {
  if (feature.has_part() && feature.has_since()) return Mistake("give part or since, not both");
  if (feature.since() == SourceOf(feature)) return Mistake("since must name another column");
  return Refuse({{IsOfTime(feature) && !feature.split().empty(), "split"}}, "is not for a time");
}

Status CheckBoundaries(const google::protobuf::RepeatedField<double>& boundaries) {
  if (std::ranges::all_of(boundaries, [](double x) { return std::isfinite(x); }) &&
      std::ranges::adjacent_find(boundaries, std::greater_equal()) == boundaries.end()) {
    return OkStatus();
  }
  return Mistake("boundaries must be finite, and each above the one before");
}

Status CheckPiecewise(const pb::Job& job, const pb::DenseColumn& feature) {
  OARLOCK_TRY(Refuse({{SizeOf(feature) > 1, "size"}}, "does not go with the transform piecewise"));
  if (job.model().has_program() && feature.boundaries().empty()) {
    return Mistake("with model.program, the transform piecewise needs boundaries, as the program ",
                   "gets one input for each of them");
  }
  return CheckBoundaries(feature.boundaries());
}

Status CheckNumber(const pb::Job& job, const pb::DenseColumn& feature) {
  OARLOCK_TRY(CheckTime(feature));
  OARLOCK_TRY(Refuse({{IsOfTime(feature) && SizeOf(feature) > 1, "size"}}, "is not for a time"));
  OARLOCK_TRY(IsPiecewise(feature) ? CheckPiecewise(job, feature)
                                   : Refuse({{feature.has_buckets(), "buckets"},
                                             {!feature.boundaries().empty(), "boundaries"}},
                                            "needs the transform bucketize or piecewise"));
  if (feature.mean().empty() && feature.stddev().empty()) return OkStatus();
  if (feature.transform() != pb::TRANSFORM_STANDARDIZE)
    return Mistake("mean and stddev need the transform standardize");
  if (feature.mean_size() != SizeOf(feature) || feature.stddev_size() != SizeOf(feature)) {
    return Mistake("mean and stddev must have ", Count(SizeOf(feature), "number"),
                   " each, or both be left to be fitted");
  }
  for (int i = 0; i < SizeOf(feature); ++i) {
    if (std::isfinite(feature.mean(i) + feature.stddev(i)) && feature.stddev(i) > 0) continue;
    return Mistake("mean must be finite, and stddev finite and above 0");
  }
  return OkStatus();
}

Status CheckBuckets(const pb::SparseColumn& feature) {
  OARLOCK_TRY(Refuse({{IsList(feature), "split"},
                      {feature.raw(), "raw"},
                      {feature.weighted(), "weighted"},
                      {!feature.cross().empty(), "cross"}},
                     "does not go with buckets"));
  return CheckBoundaries(feature.boundaries());
}

Status CompleteCross(const pb::DataConfig& data, pb::SparseColumn& feature) {
  OARLOCK_TRY(Refuse({{feature.has_column(), "column"},
                      {feature.has_part(), "part"},
                      {feature.has_since(), "since"},
                      {!feature.padding().empty(), "padding"},
                      {feature.raw(), "raw"},
                      {feature.weighted(), "weighted"},
                      {feature.keep_ids(), "keep_ids"},
                      {feature.has_init_from(), "init_from"}},
                     "does not go with cross"));
  const auto& members = feature.cross();
  if (members.size() < 2 || members[0].empty() ||
      std::ranges::adjacent_find(members) != members.end()) {
    return Mistake("cross needs two or more different names");
  }
  feature.clear_split();
  for (const std::string& name : members) {
    const int member = FindSparse(data, name);
    if (member < 0) continue;
    if (!data.sparse(member).cross().empty()) {
      return Mistake(Quote(name), " is a cross itself; list its members in its place");
    }
    if (IsList(data.sparse(member))) feature.set_split(kListSplit);
  }
  return OkStatus();
}

Status CompleteList(pb::SparseColumn& feature) {
  feature.set_weighted(feature.weighted());
  feature.set_interact(feature.interact());
  feature.set_pooling(PoolingOf(feature));
  if (feature.interact() && feature.pooling() != pb::POOLING_SUM)
    return Mistake("interact needs pooling: sum");
  if (IsList(feature)) return OkStatus();
  return Refuse({{feature.has_max_length(), "max_length"},
                 {!feature.padding().empty(), "padding"},
                 {feature.interact(), "interact"}},
                "is for a list; give the split that stands between its values");
}

Status CheckShare(const pb::DataConfig& data, const pb::SparseColumn& feature) {
  const int owner = FindSparse(data, feature.share());
  if (owner < 0)
    return Mistake("share names ", Quote(feature.share()), ", which is no sparse feature");
  if (data.sparse(owner).has_share()) {
    return Mistake("share must name a feature with rows of its own, but ", Quote(feature.share()),
                   " shares those of ", Quote(data.sparse(owner).share()));
  }
  if (data.sparse(owner).raw() != feature.raw()) {
    return Mistake("raw must be the same as for ", Quote(feature.share()),
                   ", whose rows it shares");
  }
  if (data.sparse(owner).as_text() != feature.as_text()) {
    return Mistake("as_text must be the same as for ", Quote(feature.share()),
                   ", whose rows it shares");
  }
  return Refuse({{feature.has_dim(), "dim"},
                 {feature.has_optimizer(), "optimizer"},
                 {feature.has_frozen(), "frozen"},
                 {feature.keep_ids(), "keep_ids"},
                 {feature.has_init_from(), "init_from"}},
                Cat("belongs with ", Quote(feature.share()), ", whose rows it shares"));
}

Status CompleteRows(const pb::Job& job, pb::SparseColumn& feature) {
  if (job.model().has_program()) {
    // It may have come from a parent that was a built-in model.
    if (HowGiven(feature, "pooling") == Given::kOmitted) feature.set_pooling(UsualPooling(feature));
    OARLOCK_TRY(Refuse({{feature.has_dim(), "dim"},
                        {feature.pooling() != UsualPooling(feature), "pooling"},
                        {feature.interact(), "interact"}},
                       "is for the built-in models; with model.program, the program decides it"));
  }
  if (feature.has_share()) return CheckShare(job.data(), feature);
  if (feature.has_optimizer()) {
    ChooseType("adagrad", *feature.mutable_optimizer());
    const Status status = CompleteOptimizer(*feature.mutable_optimizer());
    if (!status.ok()) return Mistake("optimizer.", Message(status));
  }
  const bool decays =
      (feature.has_optimizer() ? feature.optimizer() : job.optimizer().sparse()).decay() > 0;
  return Refuse({{decays && feature.has_frozen(), "frozen"}},
                "does not go with decay, even as false; give the feature `optimizer: {decay: 0}` "
                "when the job is created");
}

Status CompleteCategory(const pb::Job& job, pb::SparseColumn& feature) {
  OARLOCK_TRY(CheckTime(feature));
  if (!IsBucketed(feature) && (feature.has_since() || feature.part() == pb::TIME_PART_UNIX))
    return Mistake("a count of seconds is no category; give it buckets, or list it in data.dense");
  OARLOCK_TRY(Refuse(
      {{!feature.missing().empty() && !IsBucketed(feature) && !IsOfTime(feature), "missing"}},
      "is for numbers and times"));
  OARLOCK_TRY(IsBucketed(feature) ? CheckBuckets(feature) : OkStatus());
  OARLOCK_TRY(feature.cross().empty() ? OkStatus() : CompleteCross(job.data(), feature));
  OARLOCK_TRY(CompleteList(feature));
  return CompleteRows(job, feature);
}

template <typename Features>
Status Sort(std::string_view key, Features& features) {
  const auto name = [](const auto& feature) -> const std::string& { return feature.name(); };
  std::sort(features.pointer_begin(), features.pointer_end(),
            [&](const auto* a, const auto* b) { return name(*a) < name(*b); });
  const auto twice = std::ranges::adjacent_find(features, {}, name);
  if (twice == features.end()) return OkStatus();
  return Mistake(key, " lists ", Quote(twice->name()),
                 " twice. For two features of one column, give one another name, and `column`");
}

Status CheckTogether(const pb::DataConfig& data) {
  const std::vector<std::string> labels = LabelNames(data);
  for (const InputColumn& column : FeatureColumns(data)) {
    if (std::ranges::count(labels, *column.name) == 0) continue;
    return Mistake(column.dense != nullptr ? "data.dense" : "data.sparse", " lists the label, ",
                   Quote(*column.name));
  }
  int64_t numbers = 0;
  for (const pb::DenseColumn& feature : data.dense()) numbers += SizeOf(feature);
  OARLOCK_TRY(CheckRange("the sum of data.dense's sizes", numbers, 0, kMostValues));
  std::map<uint32_t, std::string> names;
  for (const pb::SparseColumn& feature : data.sparse()) {
    const auto [entry, added] = names.emplace(FeatureId(feature.name()), feature.name());
    if (added) continue;
    return Mistake("the names ", Quote(entry->second), " and ", Quote(feature.name()),
                   " hash to one feature id; rename one of those columns");
  }
  return OkStatus();
}

}  // namespace

Status NameFeatures(pb::DataConfig& data) {
  for (pb::SparseColumn& feature : *data.mutable_sparse()) {
    std::ranges::sort(*feature.mutable_cross());
    if (!feature.has_name()) feature.set_name(absl::StrJoin(feature.cross(), "*"));
    OARLOCK_TRY(Name("data.sparse", feature));
    if (feature.share() == feature.name()) feature.clear_share();
  }
  for (pb::DenseColumn& feature : std::exchange(*data.mutable_dense(), {})) {
    OARLOCK_TRY(Name("data.dense", feature));
    if (!IsBucketized(feature)) {
      *data.add_dense() = feature;
      continue;
    }
    OARLOCK_TRY(Annotate(MoveToBuckets(feature, *data.add_sparse()),
                         "data.dense, " + Quote(feature.name())));
  }
  return OkStatus();
}

void DeriveOptimizers(const pb::Job* stored, pb::Job& job) {
  for (pb::SparseColumn& feature : *job.mutable_data()->mutable_sparse()) {
    if (!feature.has_optimizer() || feature.optimizer().has_type()) continue;
    pb::OptimizerConfig own = job.optimizer().sparse();
    const int before = stored != nullptr ? FindSparse(stored->data(), feature.name()) : -1;
    if (before >= 0 && stored->data().sparse(before).optimizer().type() == own.type() &&
        stored->optimizer().sparse().summed() == own.summed()) {
      for (const KeyField& key : KeysOf(own)) {
        if (!Declared(key).identifies() && HowGiven(own, key) == Given::kOmitted) Unset(own, key);
      }
    }
    // An accumulator that the job file gives is in the units of the mean gradient.
    if (feature.optimizer().has_initial_accumulator() && HowGiven(own, "summed") == Given::kOmitted)
      own.clear_summed();
    own.MergeFrom(feature.optimizer());
    *feature.mutable_optimizer() = std::move(own);
  }
}

Status SortFeatures(pb::DataConfig& data) {
  if (data.dense().empty() && data.sparse().empty()) {
    return Mistake("data.dense or data.sparse must list a column to learn from");
  }
  OARLOCK_TRY(Sort("data.dense", *data.mutable_dense()));
  return Sort("data.sparse", *data.mutable_sparse());
}

Status CompleteFeatures(pb::Job& job) {
  pb::DataConfig& data = *job.mutable_data();
  OARLOCK_TRY(SortFeatures(data));
  for (const pb::DenseColumn& feature : data.dense()) {
    OARLOCK_TRY(Annotate(CheckNumber(job, feature), "data.dense, " + Quote(feature.name())));
  }
  for (pb::SparseColumn& feature : *data.mutable_sparse()) {
    if (feature.weighted() && !IsList(feature) && !IsBucketed(feature))
      feature.set_split(kListSplit);
  }
  for (pb::SparseColumn& feature : *data.mutable_sparse()) {
    OARLOCK_TRY(Annotate(CompleteCategory(job, feature), "data.sparse, " + Quote(feature.name())));
  }
  return CheckTogether(data);
}

}  // namespace oarlock
