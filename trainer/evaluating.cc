#include "trainer/evaluating.h"

#include "data/order/holdout.h"
#include "data/order/lanes.h"
#include "metrics/evaluation.h"
#include "proto/features.h"
#include "trainer/reject_buffer.h"
#include "trainer/survey.h"

namespace oarlock {
namespace {

// A survey reads the training files, and an evaluation its own files or the rows held out.
InputReader ReadPass(const TrainerEnv& env, const LoadedModel& model, const pb::EvaluateTask& task,
                     const pb::TrainConfig& pass, Member& member) {
  const pb::DataConfig& data = model.job().data();
  const bool is_survey = task.is_survey();
  LaneReader::Options options{
      .data = data,
      .side_tables = model.side_tables,
      .train = pass,
      .epoch_rows = task.rows(),
      .lanes = {model.task.lanes().begin(), model.task.lanes().end()},
      .filter = is_survey ? RowFilter::Training(data) : RowFilter::Evaluation(data),
      .counts_missing = is_survey};
  return ReadInTurn(
      std::make_shared<BatchReader>(std::move(options), env.storage, &model.plan, model.tablets,
                                    env.pool, is_survey ? pb::SURVEY : pb::EVAL, &member),
      0);
}

}  // namespace

Status Evaluate(const TrainerEnv& env, const LoadedModel& model, StepLoop& loop,
                const pb::Task& task, Member& member, pb::TaskResult& result) {
  const pb::Job& job = model.job();
  const pb::DataConfig& data = job.data();
  const bool is_survey = task.evaluate().is_survey();
  pb::TrainConfig pass = is_survey ? SurveyPass(job) : EvaluationPass(job.train());
  if (task.evaluate().is_whole()) pass.clear_max_steps();
  const int64_t steps = TotalSteps(pass, task.evaluate().rows());
  const auto source = env.make_source(ReadPass(env, model, task.evaluate(), pass, member), steps);
  RejectBuffer rejects(&member, env.clock, task.id());
  Evaluation evaluation(data);
  std::vector<float> predictions;
  HasRows has_rows;
  if (is_survey) *result.mutable_survey() = EmptySurvey(data);
  for (int64_t step = 0; step < steps; ++step) {
    OARLOCK_TRY(member.CheckTask());
    OARLOCK_ASSIGN(const StepInput* input, source->Next());
    OARLOCK_TRY(is_survey ? OkStatus() : rejects.Add(input->batch));
    OARLOCK_TRY(loop.Lookup(*input, has_rows));
    predictions.resize(input->batch.rows() * model.plan.outputs);
    OARLOCK_TRY(model.replica->runners->Predict(*input, predictions));
    if (is_survey) AddToSurvey(model.plan, data, *input, has_rows, *result.mutable_survey());
    if ((is_survey || data.has_eval_fraction()) && data.has_negative_rate()) {
      // Rows of the training files were down-sampled too, so the program's correction is undone.
      for (float& p : predictions)
        p = static_cast<float>(p / (p + (1.0 - p) * data.negative_rate()));
    }
    evaluation.Add(predictions, input->batch.labels, input->batch.groups, input->batch.weights);
  }
  if (!is_survey && job.evaluation().metric() == pb::METRIC_LOGLOSS && evaluation.HasRawScores()) {
    return Mistake(
        "evaluation.metric is logloss, but some predictions lie outside [0, 1], so they are no "
        "probabilities; set evaluation.metric: auc, or have the model predict probabilities");
  }
  for (pb::BinaryMetricsState& state : evaluation.States())
    *result.add_metrics() = std::move(state);
  return rejects.Flush();
}

}  // namespace oarlock
