#include "settings/upgrade.h"

#include <algorithm>
#include <initializer_list>

#include <google/protobuf/text_format.h>
#include <google/protobuf/unknown_field_set.h>

#include "proto/features.h"
#include "settings/checks.h"

namespace oarlock {
namespace {

// A key that was stored as text under another field number.
struct Moved {
  int number;
  const char* key;
};

// `omitted` is in protobuf's text format, and has what each key meant where it was left out. These
// values are facts of the old formats, so they stay when a default changes.
template <typename Part>
Status Convert(Part& part, std::initializer_list<Moved> moved, const char* omitted) {
  google::protobuf::UnknownFieldSet old;
  old.Swap(Part::GetReflection()->MutableUnknownFields(&part));
  for (const auto& [number, name] : moved) {
    const KeyField& key = *FindKey(*Part::descriptor(), name);
    std::vector<std::string> texts;
    for (int i = 0; i < old.field_count(); ++i) {
      const auto& field = old.field(i);
      if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED)
        texts.push_back(field.length_delimited());
    }
    if (!texts.empty()) Unset(part, key);
    for (const std::string& text : texts) {
      if (const Status put = PutValue(part, key, text); !put.ok())
        return Error(StatusCode::kDataLoss, "the stored ", name, " ", Message(put));
    }
  }
  Part whole;
  OARLOCK_CHECK(google::protobuf::TextFormat::ParseFromString(omitted, &whole));
  whole.MergeFrom(part);
  part = std::move(whole);
  return OkStatus();
}

// A regularizer of 0 was left out.
void WriteOutRegularizers(bool is_of_table, pb::OptimizerConfig& optimizer) {
  if (!optimizer.has_clip_norm()) optimizer.set_clip_norm(0);
  if (optimizer.type() == "ftrl") return;
  if (!optimizer.has_l2()) optimizer.set_l2(0);
  if (!optimizer.has_weight_decay()) optimizer.set_weight_decay(0);
  if (is_of_table && !optimizer.has_decay()) optimizer.set_decay(0);
}

}  // namespace

Status Upgrade(pb::DataConfig& data) {
  // Field 12 had all the labels if there were several, and `label` had only the first.
  OARLOCK_TRY(Convert(data, {{12, "label"}, {19, "objective"}, {21, "order"}},
                      "order: ORDER_SHUFFLED encoding: 'bytes' shard_rows: 4096 "
                      "key_version: 1 time_zone: 'UTC'"));
  while (data.objective_size() < LabelCount(data)) data.add_objective(pb::OBJECTIVE_KIND_BINARY);
  for (pb::DenseColumn& feature : *data.mutable_dense())
    OARLOCK_TRY(Convert(feature, {{3, "transform"}}, "transform: TRANSFORM_LOG1P"));
  for (pb::SparseColumn& feature : *data.mutable_sparse()) {
    OARLOCK_TRY(Convert(feature, {{6, "keep"}, {13, "pooling"}},
                        "weighted: false interact: false keep_ids: false"));
    if (!feature.has_pooling())
      feature.set_pooling(feature.weighted() ? pb::POOLING_SUM : pb::POOLING_MEAN);
    if (feature.has_max_length() && !feature.has_keep()) feature.set_keep(pb::KEEP_LAST);
    if (feature.has_optimizer()) WriteOutRegularizers(true, *feature.mutable_optimizer());
  }
  Normalize(data);
  return OkStatus();
}

Status Upgrade(pb::Job& job) {
  OARLOCK_TRY(Upgrade(*job.mutable_data()));
  OARLOCK_TRY(Convert(*job.mutable_model(), {}, "dropout: 0 batch_norm: false input_dropout: 0"));
  WriteOutRegularizers(false, *job.mutable_optimizer()->mutable_dense());
  WriteOutRegularizers(true, *job.mutable_optimizer()->mutable_sparse());
  OARLOCK_TRY(Convert(*job.mutable_train(), {{6, "mode"}, {9, "precision"}, {14, "reset"}},
                      "mode: MODE_SYNC exact: false"));
  std::ranges::sort(*job.mutable_train()->mutable_reset());  // They were sorted as words.
  OARLOCK_TRY(
      Convert(*job.mutable_schedule(), {{2, "decay"}}, "warmup_steps: 0 decay: DECAY_NONE"));
  OARLOCK_TRY(Convert(*job.mutable_evaluation(), {{3, "metric"}}, ""));
  return Convert(*job.mutable_tables(), {{1, "precision"}, {2, "wire"}, {4, "when_full"}},
                 "precision: ROW_PRECISION_FP32 wire: WIRE_FP32 admit_after: 1 track_use: false");
}

}  // namespace oarlock
