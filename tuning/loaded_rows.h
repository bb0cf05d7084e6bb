#pragma once

#include <span>
#include <vector>

#include "data/batch.h"
#include "proto/master.pb.h"
#include "tuning/study_env.h"

namespace oarlock {

// Good training rows, parsed, in the order of their files. It is a value.
struct LoadedRows {
  Batch batch;
  std::vector<int32_t> shards;  // Neighbouring rows of one shard have the same number.
  std::vector<double> numbers;  // Row-major: what RowEncoder::unfitted gave.
  std::vector<double> times;    // Empty without data.eval_time.

  size_t size() const { return batch.rows(); }
  double WeightOf(size_t row) const { return batch.weights.empty() ? 1 : batch.weights[row]; }
  std::span<const float> LabelsOf(size_t row) const {
    const size_t width = batch.labels.size() / size();
    return std::span(batch.labels).subspan(row * width, width);
  }
  double NumberOf(size_t row, size_t column) const {
    return numbers[row * (numbers.size() / size()) + column];
  }

  // Replaces what `to` holds.
  void Gather(std::span<const uint32_t> rows, Batch& to) const;
};

// A random sample of about `most_rows` of the task's rows, or of fewer if those would take more
// than 256 MiB. It does not depend on the files' formats. `data` is the job's, or differs from that
// only in its transforms.
StatusOr<LoadedRows> LoadRows(const StudyEnv& env, const pb::StudyTask& task,
                              const pb::DataConfig& data, int64_t most_rows);

}  // namespace oarlock
