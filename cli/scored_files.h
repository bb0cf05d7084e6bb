// What `predict` and `eval` share.
#pragma once

#include <optional>

#include "base/any_storage.h"
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/input_check.h"

namespace oarlock {

// The model in `dir`, which must have a recipe.
StatusOr<std::unique_ptr<Predictor>> OpenScorer(const std::string& dir,
                                                const ScoreOptions& options);

StatusOr<std::vector<std::string>> ExpandAll(const std::vector<std::string>& entries);

// Scores files in their order, tells of their bad rows, and holds them to an InputCheck.
class ScoredFiles {
 public:
  struct Settings {
    Labels labels = Labels::kIgnored;
    std::vector<std::string> kept;
    int shard = 0;
    int shards = 1;
    bool shows_progress = false;  // Standard error must then be a terminal.
    std::string prefix;           // Of what it tells.
  };

  // Checks every file of the shard. `predictor` and `pool` must outlive the result.
  static StatusOr<std::unique_ptr<ScoredFiles>> Open(const Predictor* predictor, ThreadPool* pool,
                                                     const std::vector<std::string>& paths,
                                                     const ScoreOptions& options,
                                                     Settings settings);
  ~ScoredFiles();

  // As FileScorer::Next. It may not be called after the end. The batches count only if that comes
  // without an error.
  StatusOr<ScoredBatch*> Next();

  // After the end: whether this shard or another has a row.
  StatusOr<bool> InputHasRows() const { return check_->HasRows(); }

  // Of the last batch.
  const std::string& path() const { return shares_[file_].path; }
  int64_t bad_rows() const { return bad_rows_; }

 private:
  ScoredFiles() = default;
  void Tally(const ScoredBatch& scored);
  Status EndFile();
  void ShowProgress(int64_t position);
  void Say(const std::string& line) const;

  const Predictor* predictor_ = nullptr;
  ThreadPool* pool_ = nullptr;
  Settings settings_;
  AnyStorage storage_;
  std::optional<InputCheck> check_;
  std::vector<FileShare> shares_;
  std::vector<KeptLayout> layouts_;

  size_t file_ = 0;
  std::optional<FileScorer> scorer_;
  int64_t rows_ = 0;
  int64_t bad_rows_ = 0;

  SystemClock clock_;
  int64_t all_bytes_ = 0;
  int64_t ended_bytes_ = 0;
  double start_seconds_ = clock_.NowSeconds();
  double shown_seconds_ = 0;
};

}  // namespace oarlock
