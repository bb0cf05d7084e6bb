#pragma once

#include "base/thread_pool.h"
#include "data/features/row_parser.h"
#include "data/formats/file_share.h"
#include "data/results/kept_cells.h"
#include "engine/step/coverage_counter.h"
#include "inference/predictor.h"

namespace oarlock {

struct ScoredBatch {
  Batch batch;
  std::vector<HostTensor> outputs;  // The predictor's, for the good rows.
  // For each kept column, the text of every row, good or bad.
  std::vector<std::vector<std::string>> kept;
  CoverageTally coverage;  // Of the good rows, if the batch was counted.
  int64_t position = 0;    // In its file: see FileShare.

  size_t records() const { return batch.rows() + batch.bad_rows.size(); }
  // For each of those, whether it is a good row.
  std::vector<bool> AreGood() const;

  template <typename Number>
  std::span<const Number> Numbers(size_t output) const {
    const std::vector<std::byte>& bytes = outputs[output].bytes;
    return {reinterpret_cast<const Number*>(bytes.data()), bytes.size() / sizeof(Number)};
  }
};

// Scores a share of one file. The results do not depend on the number of threads. It owns the
// reader and a batch for each of the pool's threads. One thread at a time may call it, and not from
// a task of the pool. After a failure some rows are lost, so it must be dropped.
class FileScorer {
 public:
  // `predictor` and `pool` must outlive it. `layout` is for its recipe and `kept`.
  FileScorer(const Predictor* predictor, ThreadPool* pool, std::string path, ShareReader reader,
             const KeptLayout& layout, const std::vector<std::string>& kept);
  FileScorer(const FileScorer&) = delete;

  // Null at the end. The batch is the caller's until the next call. An output that is NaN is an
  // error.
  StatusOr<ScoredBatch*> Next();

  // For the batches that it scores from now on. It may be one batch for each thread ahead.
  void set_counts_coverage(bool counts) { counts_coverage_ = counts; }

 private:
  struct Task {
    RowParser parser;
    KeptCells kept_cells;
    std::string text;
    std::vector<std::pair<size_t, int64_t>> ends_and_lines;  // Of the records in `text`.
    ScoredBatch scored;
    Status status;
  };

  Status Refill();
  Status Score(Task& task) const;
  Status CheckNumbers(const ScoredBatch& scored) const;

  const Predictor* predictor_;
  ThreadPool* pool_;
  std::string path_;
  ShareReader reader_;
  const pb::DataConfig& data_;
  std::vector<std::unique_ptr<Task>> tasks_;  // One for each thread.
  bool counts_coverage_ = true;
  int filled_ = 0;
  int given_ = 0;
};

}  // namespace oarlock
