// What evaluations during training decide: which model is best, when the learning rates fall, and
// when training stops. It depends only on their figures, so a replayed evaluation decides the same.
#pragma once

#include <string>
#include <vector>

#include "proto/checkpoint.pb.h"

namespace oarlock {

// The first step after the manifest's at which an evaluation falls, if its files go on that long.
// INT64_MAX if there is only the last.
int64_t NextEvaluation(const pb::Manifest& manifest, int64_t epoch_rows);
bool IsEvaluationDue(const pb::Manifest& manifest, int64_t epoch_rows);

// Scores are compared only on one basis: the same metric, on the same rows.
uint64_t BasisOf(const pb::Job& job, const google::protobuf::RepeatedPtrField<pb::DataFile>& files);
void ForgetScores(pb::Verdicts& verdicts);

// Warnings of settings of the schedule or the evaluations that cannot take effect.
std::vector<std::string> IdleSettings(const pb::Manifest& manifest, int64_t epoch_rows);

// `result` is of `checkpoint`. An evaluation that is not periodic only ends a run, so it has no say
// in how training goes on. Nor has one whose metric is undefined.
void Judge(const pb::Manifest& checkpoint, const pb::EvaluationResult& result, bool is_periodic,
           pb::Verdicts& verdicts);

inline bool HasStoppedEarly(const pb::Job& job, const pb::Verdicts& verdicts) {
  return job.evaluation().has_patience() && verdicts.misses() >= job.evaluation().patience();
}

}  // namespace oarlock
