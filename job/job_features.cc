// The part of job_data.h that needs no file: the settings of each feature.
#include <map>

#include <absl/strings/str_join.h>

#include "data/features/keys.h"
#include "data/formats/limits.h"
#include "job/check_range.h"
#include "job/job_data.h"
#include "kernels/optimizer.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr int kDefaultBuckets = 16;
constexpr int kMostBuckets = 4096;

void Fold(std::string& name) { name = FoldCase(Trim(name)); }

// The first of the settings that is given is a mistake.
Status Refuse(std::initializer_list<std::pair<bool, const char*>> settings, std::string_view why) {
  for (const auto& [is_given, name] : settings) {
    if (is_given) return Mistake(name, " ", why);
  }
  return OkStatus();
}

template <typename Feature>
Status Name(std::string_view key, Feature& feature) {
  Fold(*feature.mutable_name());
  Fold(*feature.mutable_column());
  if (feature.name().empty()) feature.set_name(feature.column());
  if (feature.column().empty() || feature.column() == feature.name()) feature.clear_column();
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
  *feature.mutable_boundaries() = number.boundaries();
  if (number.has_buckets() || number.boundaries().empty()) {
    feature.set_buckets(number.has_buckets() ? number.buckets() : kDefaultBuckets);
  }
  return OkStatus();
}

Status SettleNumber(pb::DenseColumn& feature) {
  if (feature.transform() == "log1p") feature.clear_transform();
  const bool is_standardized = feature.transform() == "standardize";
  if (feature.has_transform() && feature.transform() != "none" && !is_standardized) {
    return Mistake("transform must be log1p, none, standardize or bucketize, not ",
                   Quote(feature.transform()));
  }
  OARLOCK_TRY(
      Refuse({{feature.has_buckets(), "buckets"}, {!feature.boundaries().empty(), "boundaries"}},
             "needs the transform bucketize"));
  OARLOCK_TRY(feature.has_size() ? CheckRange("size", feature.size(), 1, kMostValues) : OkStatus());
  if (feature.size() == 1) feature.clear_size();
  if (feature.split().empty()) feature.clear_split();
  if (feature.has_split() && !feature.has_size()) return Mistake("split needs a size above 1");
  if (feature.mean().empty() && feature.stddev().empty()) return OkStatus();
  if (!is_standardized) return Mistake("mean and stddev need the transform standardize");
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
  OARLOCK_TRY(feature.has_buckets() ? CheckRange("buckets", feature.buckets(), 2, kMostBuckets)
                                    : OkStatus());
  const auto& boundaries = feature.boundaries();
  if (std::ranges::all_of(boundaries, [](double x) { return std::isfinite(x); }) &&
      std::ranges::adjacent_find(boundaries, std::greater_equal()) == boundaries.end()) {
    return OkStatus();
  }
  return Mistake("boundaries must be finite, and each above the one before");
}

Status SettleCross(const pb::DataConfig& data, pb::SparseColumn& feature) {
  OARLOCK_TRY(Refuse({{feature.has_column(), "column"},
                      {feature.raw(), "raw"},
                      {feature.weighted(), "weighted"},
                      {feature.has_keep_ids(), "keep_ids"},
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

Status SettleList(pb::SparseColumn& feature) {
  if (feature.keep() == "last") feature.clear_keep();
  if (feature.has_keep() && feature.keep() != "first") {
    return Mistake("keep must be last or first, not ", Quote(feature.keep()));
  }
  if (feature.has_keep() && !feature.has_max_length()) return Mistake("keep needs max_length");
  if (feature.has_max_length()) {
    OARLOCK_TRY(CheckRange("max_length", feature.max_length(), 1, kMostValues));
  }
  const std::string usual = feature.weighted() ? "sum" : "mean";
  const std::string pooling = feature.has_pooling() ? feature.pooling() : usual;
  if (!std::set<std::string>{"mean", "sum", "max", "first", "last"}.contains(pooling)) {
    return Mistake("pooling must be mean, sum, max, first or last, not ", Quote(pooling));
  }
  if (pooling == usual) feature.clear_pooling();
  if (feature.interact() && pooling != "sum") return Mistake("interact needs pooling: sum");
  if (IsList(feature)) return OkStatus();
  return Refuse({{feature.has_max_length(), "max_length"}, {feature.interact(), "interact"}},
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
  return Refuse({{feature.has_dim(), "dim"},
                 {feature.has_optimizer(), "optimizer"},
                 {feature.has_frozen(), "frozen"},
                 {feature.has_keep_ids(), "keep_ids"},
                 {feature.has_init_from(), "init_from"}},
                Cat("belongs with ", Quote(feature.share()), ", whose rows it shares"));
}

Status SettleRows(const pb::Job& job, pb::SparseColumn& feature) {
  if (job.model().has_program()) {
    OARLOCK_TRY(Refuse({{feature.has_dim(), "dim"},
                        {feature.has_pooling(), "pooling"},
                        {feature.interact(), "interact"}},
                       "is for the built-in models; with model.program, the program decides it"));
  }
  if (feature.has_share()) return CheckShare(job.data(), feature);
  OARLOCK_TRY(feature.has_dim() ? CheckRange("dim", feature.dim(), 1, 4096) : OkStatus());
  if (feature.has_optimizer()) {
    pb::OptimizerConfig own =
        feature.optimizer().has_type() ? pb::OptimizerConfig() : job.optimizer().sparse();
    own.MergeFrom(feature.optimizer());
    if (const Status status = CompleteOptimizer(own); !status.ok())
      return Mistake("optimizer.", Message(status));
    *feature.mutable_optimizer() = own;
  }
  const bool decays =
      (feature.has_optimizer() ? feature.optimizer() : job.optimizer().sparse()).has_decay();
  return Refuse({{decays && feature.has_frozen(), "frozen"}},
                "does not go with decay, even as false; give the feature `optimizer: {decay: 0}` "
                "when the job is created");
}

Status SettleCategory(const pb::Job& job, pb::SparseColumn& feature) {
  if (!feature.keep_ids()) feature.clear_keep_ids();
  // In these formats, both are true unless they are given.
  if (job.data().format() != "libsvm" && job.data().format() != "libffm") {
    if (!feature.weighted()) feature.clear_weighted();
    if (!feature.interact()) feature.clear_interact();
  }
  OARLOCK_TRY(IsBucketed(feature) ? CheckBuckets(feature) : OkStatus());
  OARLOCK_TRY(feature.cross().empty() ? OkStatus() : SettleCross(job.data(), feature));
  OARLOCK_TRY(SettleList(feature));
  return SettleRows(job, feature);
}

template <typename Features>
Status Sort(std::string_view key, Features& features) {
  const auto name = [](const auto& feature) { return feature.name(); };
  std::ranges::sort(features, {}, name);
  const auto twice = std::ranges::adjacent_find(features, {}, name);
  if (twice == features.end()) return OkStatus();
  return Mistake(key, " lists ", Quote(twice->name()),
                 " twice. For two features of one column, give one another name, and `column`");
}

Status CheckTogether(const pb::DataConfig& data) {
  const std::vector<std::string> labels = LabelNames(data);
  for (const InputColumn& column : InputColumns(data)) {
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
    for (std::string& member : *feature.mutable_cross()) Fold(member);
    std::ranges::sort(*feature.mutable_cross());
    if (!feature.has_name()) feature.set_name(absl::StrJoin(feature.cross(), "*"));
    OARLOCK_TRY(Name("data.sparse", feature));
    Fold(*feature.mutable_share());
    if (feature.share().empty() || feature.share() == feature.name()) feature.clear_share();
  }
  for (pb::DenseColumn& feature : std::exchange(*data.mutable_dense(), {})) {
    OARLOCK_TRY(Name("data.dense", feature));
    const bool has_buckets = feature.has_buckets() || !feature.boundaries().empty();
    if (feature.has_transform() ? feature.transform() != "bucketize" : !has_buckets) {
      *data.add_dense() = feature;
      continue;
    }
    OARLOCK_TRY(Annotate(MoveToBuckets(feature, *data.add_sparse()),
                         "data.dense, " + Quote(feature.name())));
  }
  return OkStatus();
}

Status SettleFeatures(pb::Job& job) {
  pb::DataConfig& data = *job.mutable_data();
  if (data.dense().empty() && data.sparse().empty()) {
    return Mistake("data.dense or data.sparse must list a column to learn from");
  }
  OARLOCK_TRY(Sort("data.dense", *data.mutable_dense()));
  OARLOCK_TRY(Sort("data.sparse", *data.mutable_sparse()));
  for (pb::DenseColumn& feature : *data.mutable_dense()) {
    OARLOCK_TRY(Annotate(SettleNumber(feature), "data.dense, " + Quote(feature.name())));
  }
  for (pb::SparseColumn& feature : *data.mutable_sparse()) {
    if (feature.weighted() && !IsList(feature) && !IsBucketed(feature))
      feature.set_split(kListSplit);
  }
  for (pb::SparseColumn& feature : *data.mutable_sparse()) {
    OARLOCK_TRY(Annotate(SettleCategory(job, feature), "data.sparse, " + Quote(feature.name())));
  }
  return CheckTogether(data);
}

}  // namespace oarlock
