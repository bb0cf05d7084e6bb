#include "job/found_features.h"

#include <algorithm>

#include <absl/strings/str_join.h>

#include "proto/features.h"

namespace oarlock {
namespace {

// With the defaults written out, as loading does.
pb::SparseColumn NewFeature(const std::string& name) {
  pb::SparseColumn feature;
  feature.set_name(name);
  feature.set_found(true);
  feature.set_split("");
  feature.set_raw(false);
  feature.set_weighted(false);
  feature.set_pooling(pb::POOLING_MEAN);
  feature.set_interact(false);
  feature.set_keep_ids(false);
  return feature;
}

bool HasSourcesOf(const pb::SparseColumn& found, const pb::DataConfig& data) {
  if (!found.cross().empty()) {
    return std::ranges::all_of(found.cross(), [&](const std::string& member) {
      const int position = FindSparse(data, member);
      return position >= 0 && !IsList(data.sparse(position)) &&
             data.sparse(position).cross().empty();
    });
  }
  return std::ranges::any_of(data.dense(), [&](const pb::DenseColumn& number) {
    return SourceOf(number) == SourceOf(found) && number.has_part() == found.has_part() &&
           number.part() == found.part() && number.since() == found.since();
  });
}

}  // namespace

pb::SparseColumn ValuesOfNumber(const pb::DenseColumn& number, std::span<const double> boundaries) {
  pb::SparseColumn feature = NewFeature(number.name() + ".value");
  feature.set_column(SourceOf(number));
  if (number.has_part()) feature.set_part(number.part());
  if (number.has_since()) feature.set_since(number.since());
  *feature.mutable_missing() = number.missing();
  feature.mutable_boundaries()->Assign(boundaries.begin(), boundaries.end());
  return feature;
}

pb::SparseColumn CrossOf(std::vector<std::string> members) {
  std::ranges::sort(members);
  pb::SparseColumn feature = NewFeature(absl::StrJoin(members, "*"));
  feature.mutable_cross()->Assign(members.begin(), members.end());
  return feature;
}

void AddFoundFeature(pb::SparseColumn feature, pb::DataConfig& data) {
  if (FindSparse(data, feature.name()) >= 0) return;
  auto& features = *data.mutable_sparse();
  features.Add(std::move(feature));
  std::sort(features.pointer_begin(), features.pointer_end(),
            [](const auto* a, const auto* b) { return a->name() < b->name(); });
}

void TakeFoundFeatures(const pb::DataConfig& stored, pb::DataConfig& data) {
  // A cross may need the others.
  for (const bool is_cross : {false, true}) {
    for (const pb::SparseColumn& feature : stored.sparse()) {
      if (feature.found() && feature.cross().empty() != is_cross && HasSourcesOf(feature, data))
        AddFoundFeature(feature, data);
    }
  }
}

}  // namespace oarlock
