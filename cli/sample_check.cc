#include "cli/sample_check.h"

#include "base/any_storage.h"
#include "cli/input_check.h"
#include "cli/output.h"

namespace oarlock {
namespace {

StatusOr<InputCheck::Settings> SettingsOf(const RowSample& sample, const ScoreOptions& options) {
  const bool has_own_limit = !options.max_bad_rows.empty();
  const std::string& setting = has_own_limit ? options.max_bad_rows : sample.data.max_bad_rows();
  const StatusOr<BadRowLimit> limit = BadRowLimit::Parse(setting);
  OARLOCK_TRY(has_own_limit ? Annotate(limit.status(), "--max-bad-rows") : limit.status());
  InputCheck::Settings settings{.labels = Labels::kEvaluated,
                                .limit = *limit,
                                .limits_total = setting == "auto",
                                .cold_start = options.cold_start};
  for (const SampledFile& file : sample.files) settings.paths.push_back(file.path);
  return settings;
}

}  // namespace

Status CheckSample(const Predictor& predictor, const RowSample& sample, const ScoreOptions& options,
                   ThreadPool& pool) {
  constexpr int64_t kMostTold = 10;
  AnyStorage storage;
  OARLOCK_ASSIGN(InputCheck::Settings settings, SettingsOf(sample, options));
  InputCheck check(&predictor, &pool, &storage, std::move(settings));
  int64_t bad_rows = 0;
  for (const SampledFile& file : sample.files) {
    if (file.records.empty()) continue;
    RowParser parser(sample.data, file.layout.layout, predictor.side_tables());
    for (auto record = file.records.begin(); record != file.records.end();) {
      ScoredBatch scored;
      scored.batch.missing_rows.resize(sample.data.dense_size());
      scored.batch.Clear(sample.data.sparse_size());
      for (; record != file.records.end() && scored.records() < kScoredBatchRows; ++record)
        parser.Append({record->text, record->line}, 0, scored.batch);
      OARLOCK_TRY(predictor.RunBatch(scored.batch, &scored.coverage).status());
      check.Add(scored, file.layout.layout);
      for (const BadRow& row : scored.batch.bad_rows) {
        if (++bad_rows <= kMostTold) Tell(file.path, ":", row.origin.line, ": ", row.reason);
      }
    }
    // The check takes the drawn rows for a share of the file, and reads all of it before it
    // refuses.
    OARLOCK_TRY(check.EndFile({file.path, file.offered_rows, 0, std::ssize(file.records)}));
  }
  if (bad_rows > 0) Tell("rejected ", Count(bad_rows, "bad row"));
  return check.End();
}

}  // namespace oarlock
