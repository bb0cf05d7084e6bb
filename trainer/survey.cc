#include "trainer/survey.h"

#include "proto/features.h"

namespace oarlock {

pb::Survey EmptySurvey(const pb::DataConfig& data) {
  pb::Survey survey;
  survey.mutable_label_sums()->Resize(PredictedCount(data), 0);
  if (data.partial_labels()) survey.mutable_unlabelled_rows()->Resize(LabelCount(data), 0);
  for (const pb::DenseColumn& feature : data.dense())
    survey.add_features()->set_name(feature.name());
  for (const pb::SparseColumn& feature : data.sparse())
    survey.add_features()->set_name(feature.name());
  return survey;
}

void AddToSurvey(const ModelPlan& plan, const pb::DataConfig& data, const StepInput& input,
                 const HasRows& has_rows, pb::Survey& survey) {
  const PackedBatch& batch = input.batch;
  survey.set_rows(survey.rows() + std::ssize(batch.origins));
  for (size_t i = 0; i < batch.labels.size(); ++i) {
    const auto label = static_cast<int>(i % survey.label_sums_size());
    if (batch.labels[i] == kMissingLabel) {
      ++(*survey.mutable_unlabelled_rows())[label];
    } else {
      (*survey.mutable_label_sums())[label] += batch.labels[i];
    }
  }
  for (int i = 0; i < survey.features_size(); ++i) {
    pb::Survey::Feature& feature = *survey.mutable_features(i);
    feature.set_missing_rows(feature.missing_rows() + batch.missing_rows[i]);
  }
  for (size_t t = 0; t < has_rows.size(); ++t) {
    for (const int slot : plan.columns.table_features[t]) {
      const int copy = slot - data.sparse_size();
      pb::Survey::Feature& feature = *survey.mutable_features(
          data.dense_size() + (copy < 0 ? slot : plan.columns.copied_features[copy]));
      const std::span<const uint64_t> positions = batch.sparse[slot].keys;
      feature.set_keys(feature.keys() + std::ssize(positions));
      feature.set_new_keys(feature.new_keys() + std::ranges::count_if(positions, [&](uint64_t at) {
                             return has_rows[t][at] == 0;
                           }));
    }
  }
}

}  // namespace oarlock
