#include "master/master.h"
#include "proto/features.h"

namespace oarlock {

bool Master::HasEvaluation() const {
  return !config_.eval_files.empty() || config_.job.data().has_eval_fraction();
}

Status Master::StartEvaluating() {
  if (!config_.job.data().has_eval_fraction()) return StartIndexing(pb::EVAL);
  Evaluate(dealers_.at(pb::TRAIN).files());
  return OkStatus();
}

void Master::Evaluate(std::vector<pb::FileIndex> files) {
  for (const pb::FileIndex& index : files) *eval_files_.Add() = index.file();
  Dealer dealer(std::move(files), EvaluationPass(config_.job.train()),
                RowFilter::Evaluation(config_.job.data()));
  phase_ = Phase::kEvaluating;
  eval_parts_.assign(roster_.Active(pb::TRAINER).size(), {});
  for (Seat* seat : roster_.Active(pb::TRAINER))
    Give(*seat).mutable_evaluate()->set_rows(dealer.rows());
  dealers_.insert_or_assign(pb::EVAL, std::move(dealer));
}

Status Master::FinishEvaluating() {
  Evaluation& evaluation = eval_.emplace(LabelNames(config_.job.data()));
  for (const pb::TaskResult& part : eval_parts_) {
    OARLOCK_TRY(evaluation.Merge(0, part.metrics()));
    for (int i = 0; i < part.more_metrics_size(); ++i) {
      OARLOCK_TRY(evaluation.Merge(i + 1, part.more_metrics(i)));
    }
  }
  finished_ = true;
  End(OkStatus());
  return OkStatus();
}

}  // namespace oarlock
