#include "job/choices.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "data/features/fit.h"
#include "job/found_features.h"
#include "job/model_rules.h"
#include "models/zoo.h"
#include "settings/key.h"

namespace oarlock {
namespace {

// These, and the other numbers in this file, were chosen on the sets of bench/trees.
constexpr float kFeatureDropout = 0.1F;
constexpr float kTableRate = 0.2F;
// The precision of a normal prior on each weight of a table. Over an epoch, a key's rows pull as
// hard as they are many, so this shrinks rare keys and leaves common ones alone.
constexpr double kPrior = 20;
// Without vectors and layers, one weight has to carry all of a key's effect.
constexpr double kLinearPrior = 3;
constexpr float kDenseRate = 0.007F;  // For layers of up to 64 units.
constexpr float kWeightDecay = 0.2F;

void FillUnset(const Section& from, Section& section) {
  for (const KeyField& key : KeysOf(section)) {
    if (IsSet(from, key) && !IsSet(section, key)) SetValues(section, key, ValuesOf(from, key));
  }
}

void Regularize(int64_t epoch_rows, pb::Job& job) {
  pb::ModelConfig& model = *job.mutable_model();
  const bool has_layers = HasHiddenLayers(model.type());
  // Pairs of vectors alone learn too slowly while some are dropped.
  if (has_layers && !model.has_feature_dropout() && !job.optimizer().sparse().has_lr())
    model.set_feature_dropout(kFeatureDropout);
  if (pb::OptimizerConfig& sparse = *job.mutable_optimizer()->mutable_sparse(); !sparse.has_lr()) {
    sparse.set_lr(kTableRate);
    if (!sparse.has_table_l2()) sparse.set_table_l2(UsualTableL2(model, epoch_rows));
  }
  if (pb::OptimizerConfig& dense = *job.mutable_optimizer()->mutable_dense();
      has_layers && !dense.has_lr()) {
    int widest = 64;
    for (const int width : model.hidden()) widest = std::max(widest, width);
    dense.set_lr(kDenseRate * std::sqrt(64 / static_cast<float>(widest)));
    if (!dense.has_weight_decay()) dense.set_weight_decay(kWeightDecay);
  }
}

}  // namespace

pb::ModelConfig ModelFor(int64_t rows, int sparse_features) {
  pb::ModelConfig model;
  model.set_type("deepfm");
  model.set_embedding_dim(rows < 10'000 || sparse_features > 100 ? 8 : 16);
  // Few rows are fitted better by one wide layer than by two.
  const bool is_shallow = rows < 20'000;
  const int width = is_shallow || rows >= 200'000 ? 128 : 64;
  model.add_hidden(width);
  if (!is_shallow) model.add_hidden(width / 2);
  return model;
}

int BatchSizeFor(int64_t epoch_rows, int least_batch) {
  constexpr uint64_t kLeastEpochSteps = 128;
  constexpr uint64_t kLeastBatch = 32;
  constexpr uint64_t kMostBatch = 1024;
  const uint64_t batch =
      std::clamp(std::bit_floor(epoch_rows / kLeastEpochSteps), kLeastBatch, kMostBatch);
  return std::max(static_cast<int>(batch), least_batch);
}

int EpochsFor(int64_t epoch_rows) {
  constexpr int64_t kRowsToSee = 250'000;
  constexpr int64_t kMostEpochs = 5;
  return static_cast<int>(std::min((kRowsToSee + epoch_rows - 1) / epoch_rows, kMostEpochs));
}

float UsualTableL2(const pb::ModelConfig& model, int64_t epoch_rows) {
  const double prior = model.type() == "lr" ? kLinearPrior : kPrior;
  return static_cast<float>(prior / static_cast<double>(epoch_rows));
}

void ChooseModelAndRates(int64_t epoch_rows, pb::Job& job) {
  if (!TunesItself(job)) return;
  pb::ModelConfig& model = *job.mutable_model();
  if (!model.has_type()) FillUnset(ModelFor(epoch_rows, job.data().sparse_size()), model);
  if (IsSmallAndTuned(job, epoch_rows)) Regularize(epoch_rows, job);
  CloseModelAndOptimizers(job);
}

void ScaleParentsChoices(const pb::Job& parent, double growth, pb::Job& job) {
  growth = parent.train().tune() ? std::max(growth, 1.0) : 1;
  if (pb::TrainConfig& train = *job.mutable_train(); train.tune() && !train.has_epochs())
    train.set_epochs(static_cast<int>(std::ceil(parent.train().epochs() / growth)));
  const pb::OptimizerConfig& tuned = parent.optimizer().sparse();
  pb::OptimizerConfig& sparse = *job.mutable_optimizer()->mutable_sparse();
  if (tuned.table_l2() > 0 && !sparse.has_table_l2() && sparse.type() == tuned.type())
    sparse.set_table_l2(static_cast<float>(tuned.table_l2() / growth));
}

void TakeChoices(const pb::Job& saved, pb::Job& job) {
  pb::DataConfig& data = *job.mutable_data();
  TakeFitted(saved.data(), data);
  TakeFoundFeatures(saved.data(), data);
  if (NeedsTimeSplit(data)) data.set_eval_from(saved.data().eval_from());
  if (data.label_mean().empty()) {
    *data.mutable_label_mean() = saved.data().label_mean();
    *data.mutable_label_stddev() = saved.data().label_stddev();
  }
  if (!data.has_weight_unit() && saved.data().has_weight_unit())
    data.set_weight_unit(saved.data().weight_unit());
  pb::TrainConfig& train = *job.mutable_train();
  if (!train.has_batch_size()) train.set_batch_size(saved.train().batch_size());
  if (!train.has_epochs()) train.set_epochs(saved.train().epochs());
  if (!train.has_slices()) train.set_slices(saved.train().slices());
  if (const pb::OptimizerConfig& sparse = saved.optimizer().sparse();
      sparse.table_l2() > 0 && !job.optimizer().sparse().has_table_l2())
    job.mutable_optimizer()->mutable_sparse()->set_table_l2(sparse.table_l2());
  if (!TunesItself(job)) return;
  FillUnset(saved.model(), *job.mutable_model());
  FillUnset(saved.optimizer().dense(), *job.mutable_optimizer()->mutable_dense());
  FillUnset(saved.optimizer().sparse(), *job.mutable_optimizer()->mutable_sparse());
}

}  // namespace oarlock
