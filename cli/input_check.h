#pragma once

#include <absl/functional/function_ref.h>

#include "data/features/bad_rows.h"
#include "inference/file_scorer.h"

namespace oarlock {

// Decides whether the scores of some files can be what the user wanted. They cannot if too many
// rows are bad, or if the model knows too little of the rows' values. Each such error is a Mistake.
//
// A shard whose own rows look wrong reads beyond them before it fails, so sharding stops no input
// that would pass whole.
class InputCheck {
 public:
  struct Settings {
    std::vector<std::string> paths;  // Of all shards.
    Labels labels = Labels::kIgnored;
    BadRowLimit limit;
    bool limits_total = false;  // `limit` is also for all files together.
    bool cold_start = false;    // Only bad rows count.
    bool is_sharded = false;
  };

  // The pointers must outlive it.
  InputCheck(const Predictor* predictor, ThreadPool* pool, Storage* storage, Settings settings)
      : predictor_(predictor), pool_(pool), storage_(storage), settings_(std::move(settings)) {}

  // Whether the next batches need their coverage counted. They do not while the counted ones have
  // enough known values for all rows so far.
  bool WantsCoverage() const;
  void Add(const ScoredBatch& scored, const Layout& layout);
  // After the last batch of each share, and then after the last share.
  Status EndFile(const FileShare& share);
  Status End();
  // Whether any shard has a row. Call End first.
  StatusOr<bool> HasRows() const;

 private:
  struct Tally {
    void Add(const ScoredBatch& scored, const Layout& layout);
    void Merge(const Tally& other, const std::string& path);
    int64_t good_rows() const { return rows - bad_rows; }

    int64_t rows = 0;
    int64_t bad_rows = 0;
    std::string example;         // "LINE: reason" of a bad row. Merge puts the path before it.
    bool names_columns = false;  // Some rows do, so no header has shown that the columns are there.
    CoverageTally coverage;
  };

  // `part` is the share of the file's bytes that was tallied.
  Status JudgeFile(const std::string& path, const Tally& tally, double part) const;
  Status JudgeTotal(const Tally& tally) const;
  Status JudgeInput(const Tally& tally) const;
  Status JudgeFeatures(const CoverageTally& coverage) const;
  StatusOr<bool> IsNewEveryDay(const std::string& column) const;
  Status LacksFeatures(const std::string& what) const;

  // Scores the file from its start, for as long as `take` returns true.
  Status Scan(const std::string& path, const std::vector<std::string>& kept,
              absl::FunctionRef<bool(const ScoredBatch&, const Layout&)> take) const;
  StatusOr<Tally> TallyOf(const std::string& path, int64_t most_rows) const;
  // The same for every shard.
  StatusOr<Tally> SampleOfInput() const;
  StatusOr<Tally> WholeInput() const;

  const Predictor* predictor_;
  ThreadPool* pool_;
  Storage* storage_;
  Settings settings_;
  Tally file_;
  Tally input_;   // Of the shares that have ended.
  Tally so_far_;  // Of those and of `file_`.
};

}  // namespace oarlock
