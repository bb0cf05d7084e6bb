#include "tuning/trial_run.h"

#include <cmath>

#include "engine/restore/loading.h"
#include "engine/step/clipping.h"
#include "metrics/binary_metrics.h"
#include "proto/features.h"

namespace oarlock {
namespace {

double LossOf(const pb::DataConfig& data, size_t output, float prediction, float label) {
  if (IsMulticlass(data)) return label > 0 ? LogLossOf(prediction) : 0;
  if (IsBinary(data, output)) return LogLossOf(label > 0 ? prediction : 1 - prediction);
  const double error =
      (static_cast<double>(prediction) - label) / data.label_stddev(static_cast<int>(output));
  return error * error;
}

}  // namespace

StatusOr<std::unique_ptr<TrialRun>> TrialRun::Create(const StudyEnv& env, pb::Manifest manifest,
                                                     const ModelPlan& plan,
                                                     const LoadedRows& rows) {
  pb::LoadTask load;
  *load.mutable_manifest() = manifest;
  std::unique_ptr<TrialRun> run(new TrialRun(std::move(manifest), plan, rows));
  OARLOCK_ASSIGN(run->dense_optimizer_,
                 Optimizer::Create(load.manifest().job().optimizer().dense()));
  OARLOCK_ASSIGN(run->tables_, TablesOfTask(*env.ops, *env.storage, load, AllTablets()));
  run->found_.resize(run->tables_.size());
  OARLOCK_ASSIGN(DenseState dense, DenseOfTask(*env.ops, plan, *env.storage, load));
  OARLOCK_ASSIGN(run->replica_, MakeCpuReplica(env.ops, &plan, std::move(dense), &run->pool_));
  return run;
}

Status TrialRun::Prepare(std::span<const uint32_t> rows, int64_t step, Table::Missing missing) {
  Batch& batch = planner_.part(0);
  rows_.Gather(rows, batch);
  Random seeds({static_cast<uint64_t>(step)});
  while (batch.row_seeds.size() < rows.size()) batch.row_seeds.push_back(seeds.Next());
  const int lanes = manifest_.job().train().lanes();
  for (int lane = 0; lane < lanes; ++lane)
    batch.lane_ends.push_back(Range::Part(rows.size(), lanes, lane).end);
  planner_.Number(0);
  planner_.Join(pool_, input_);
  OARLOCK_TRY(replica_->runners->Prepare(input_));
  for (size_t t = 0; t < tables_.size(); ++t) {
    found_[t].resize(input_.tables[t].keys.size());
    OARLOCK_TRY(tables_[t]->ReadRows(input_.tables[t].keys, missing, replica_->runners->rows(t),
                                     found_[t], pool_));
  }
  return OkStatus();
}

StatusOr<bool> TrialRun::Step(std::span<const uint32_t> rows, int64_t step, double rate_factor) {
  OARLOCK_TRY(Prepare(rows, step, Table::Missing::kFirstWeights));
  GradientSummer& summer = *replica_->summer;
  OARLOCK_ASSIGN(const bool is_finite, summer.Sum(input_, {0, rows.size()}, nullptr));
  if (!is_finite) return false;
  for (size_t t = 0; t < tables_.size(); ++t) {
    const Update update = tables_[t]->optimizer().ForStep(step, std::ssize(rows), rate_factor);
    OARLOCK_TRY(tables_[t]->Apply(update, input_.tables[t].keys, input_.tables[t].features,
                                  found_[t], summer.row_gradients(t), pool_));
  }
  OARLOCK_ASSIGN(const std::span<float> sums, summer.OwnDenseSums());
  Update update = dense_optimizer_.ForStep(step, std::ssize(rows), rate_factor);
  if (update.clip_norm > 0) update.settings.gradient_scale *= ClipFactor(plan_, update, sums);
  OARLOCK_TRY(replica_->dense->Apply(update, summer.reduced()));
  return true;
}

StatusOr<bool> TrialRun::Train(std::vector<uint32_t> rows, const StillWanted& wanted) {
  constexpr int64_t kStepsBetweenChecks = 16;
  // The schedule takes its length from the files.
  manifest_.add_files()->set_rows(std::ssize(rows));
  pb::DataConfig& data = *manifest_.mutable_job()->mutable_data();
  data.clear_eval_fraction();
  data.clear_eval_time();
  const Schedule schedule(manifest_);
  const pb::TrainConfig& train = manifest_.job().train();
  const size_t batch = train.batch_size();
  int64_t step = 0;
  for (uint64_t epoch = 0; std::cmp_less(epoch, train.epochs()); ++epoch) {
    if (train.shuffle()) Random({train.seed(), epoch}).Shuffle(std::span(rows));
    for (size_t first = 0; first < rows.size(); first += batch, ++step) {
      OARLOCK_TRY(step % kStepsBetweenChecks == 0 ? wanted() : OkStatus());
      const auto own = std::span(rows).subspan(first, std::min(batch, rows.size() - first));
      OARLOCK_ASSIGN(const bool is_finite, Step(own, step, schedule.FactorAt(step)));
      if (!is_finite) return false;
    }
  }
  return true;
}

StatusOr<double> TrialRun::Loss(std::span<const uint32_t> rows) {
  constexpr size_t kBatch = 2048;
  const pb::DataConfig& data = manifest_.job().data();
  std::vector<float> predictions;
  double loss = 0;
  double weight = 0;
  for (size_t first = 0; first < rows.size(); first += kBatch) {
    const auto own = rows.subspan(first, std::min(kBatch, rows.size() - first));
    OARLOCK_TRY(Prepare(own, 0, Table::Missing::kZeros));
    predictions.resize(own.size() * plan_.outputs);
    OARLOCK_TRY(replica_->runners->Predict(input_, predictions));
    for (size_t i = 0; i < predictions.size(); ++i) {
      const uint32_t row = own[i / plan_.outputs];
      const size_t output = i % plan_.outputs;
      if (output == 0) weight += rows_.WeightOf(row) * LabelCount(data);
      if (const float label = rows_.LabelsOf(row)[output]; label != kMissingLabel)
        loss += rows_.WeightOf(row) * LossOf(data, output, predictions[i], label);
    }
  }
  return std::isfinite(loss / weight) ? loss / weight : HUGE_VAL;
}

int64_t TrialRun::table_rows() const {
  int64_t rows = 0;
  for (const auto& table : tables_) rows += table->rows().size();
  return rows;
}

}  // namespace oarlock
