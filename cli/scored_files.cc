#include "cli/scored_files.h"

#include <absl/strings/str_format.h>

#include "cli/output.h"
#include "cli/terminal.h"
#include "data/files/files.h"

namespace oarlock {

StatusOr<std::unique_ptr<Predictor>> OpenScorer(const std::string& dir,
                                                const ScoreOptions& options) {
  const PredictorOptions settings{
      .device = options.device,
      .passes = {{options.skipped_passes.begin(), options.skipped_passes.end()}},
      .outputs = options.outputs};
  OARLOCK_ASSIGN(auto predictor, Predictor::Open({.path = dir}, settings));
  if (predictor->origin() != nullptr) return predictor;
  return Mistake(dir,
                 " holds no feature recipe, so it cannot score files; run it through a predictor");
}

StatusOr<std::vector<std::string>> ExpandAll(const std::vector<std::string>& entries) {
  std::vector<std::string> paths;
  FileFinder finder;
  for (const std::string& entry : entries) {
    OARLOCK_ASSIGN(const std::vector<std::string> found, finder.Expand(entry));
    paths.insert(paths.end(), found.begin(), found.end());
  }
  return paths;
}

StatusOr<std::unique_ptr<ScoredFiles>> ScoredFiles::Open(const Predictor* predictor,
                                                         ThreadPool* pool,
                                                         const std::vector<std::string>& paths,
                                                         const ScoreOptions& options,
                                                         Settings settings) {
  std::unique_ptr<ScoredFiles> files(new ScoredFiles);
  AnyStorage& storage = files->storage_;
  const pb::DataConfig& data = predictor->origin()->recipe();
  const bool has_own_limit = !options.max_bad_rows.empty();
  const std::string& setting = has_own_limit ? options.max_bad_rows : data.max_bad_rows();
  const StatusOr<BadRowLimit> limit = BadRowLimit::Parse(setting);
  OARLOCK_TRY(has_own_limit ? Annotate(limit.status(), "--max-bad-rows") : limit.status());
  files->check_.emplace(predictor, pool, &storage,
                        InputCheck::Settings{paths, settings.labels, *limit,
                                             /*limits_total=*/setting == "auto", options.cold_start,
                                             /*is_sharded=*/settings.shards > 1});
  OARLOCK_ASSIGN(files->shares_, ShareOfFiles(storage, paths, settings.shard, settings.shards));
  for (const FileShare& share : files->shares_) {
    OARLOCK_ASSIGN(files->layouts_.emplace_back(),
                   FindKeptLayout(storage, share.path, data, settings.labels, settings.kept));
    files->all_bytes_ += share.end - share.begin;
  }
  OARLOCK_TRY(CheckKeptNames(storage, paths, data, settings.kept));
  files->predictor_ = predictor;
  files->pool_ = pool;
  files->settings_ = std::move(settings);
  return files;
}

ScoredFiles::~ScoredFiles() {
  if (settings_.shows_progress) std::fputs(kClearLine, stderr);
}

StatusOr<ScoredBatch*> ScoredFiles::Next() {
  for (; file_ < shares_.size(); ++file_) {
    if (!scorer_) {
      const KeptLayout& layout = layouts_[file_];
      OARLOCK_ASSIGN(ShareReader reader,
                     ShareReader::Open(storage_, shares_[file_], layout.layout));
      scorer_.emplace(predictor_, pool_, path(), std::move(reader), layout, settings_.kept);
    }
    scorer_->set_counts_coverage(check_->WantsCoverage());
    OARLOCK_ASSIGN(ScoredBatch* const scored, scorer_->Next());
    if (scored != nullptr) {
      Tally(*scored);
      if (settings_.shows_progress) ShowProgress(scored->position);
      return scored;
    }
    OARLOCK_TRY(EndFile());
  }
  if (bad_rows_ > 0) Say(Cat("rejected ", Count(bad_rows_, "bad row")));
  OARLOCK_TRY(check_->End());
  return nullptr;
}

void ScoredFiles::Tally(const ScoredBatch& scored) {
  constexpr int64_t kMostTold = 10;
  check_->Add(scored, layouts_[file_].layout);
  rows_ += static_cast<int64_t>(scored.records());
  for (const BadRow& row : scored.batch.bad_rows) {
    if (++bad_rows_ <= kMostTold) Say(Cat(path(), ":", row.origin.line, ": ", row.reason));
  }
}

Status ScoredFiles::EndFile() {
  scorer_.reset();
  ended_bytes_ += shares_[file_].end - shares_[file_].begin;
  return check_->EndFile(shares_[file_]);
}

void ScoredFiles::ShowProgress(int64_t position) {
  constexpr double kRedrawSeconds = 0.1;
  const double now_seconds = clock_.NowSeconds();
  if (now_seconds - shown_seconds_ < kRedrawSeconds) return;
  shown_seconds_ = now_seconds;
  const int64_t done = ended_bytes_ + position - shares_[file_].begin;
  std::string text = absl::StrFormat("%3d%%  %s", 100 * done / all_bytes_, Count(rows_, "row"));
  if (const double seconds = now_seconds - start_seconds_; done > 0 && seconds >= 1) {
    const double left = static_cast<double>(all_bytes_ - done) / static_cast<double>(done);
    text += Cat("  ", WithCommas(static_cast<int64_t>(static_cast<double>(rows_) / seconds)),
                " rows/s  ", ClockText(seconds * left), " left");
  }
  DrawLine(text, done, all_bytes_);
}

void ScoredFiles::Say(const std::string& line) const {
  if (settings_.shows_progress) std::fputs(kClearLine, stderr);
  Tell(settings_.prefix, line);
}

}  // namespace oarlock
