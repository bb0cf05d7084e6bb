#include "insight/held_out.h"

#include <absl/strings/str_format.h>

#include "checkpoint/store.h"
#include "insight/trained_files.h"
#include "job/job_files.h"

namespace oarlock {

StatusOr<HeldOutRows> FindHeldOutRows(Storage& storage, const std::string& job_dir,
                                      const pb::Manifest& manifest, const pb::DataConfig& data) {
  const pb::DataConfig& stored = manifest.job().data();
  HeldOutRows rows;
  if (!stored.has_eval_fraction()) {
    if (data.eval().empty()) {
      return Mistake(
          "the job holds out no rows, as it has neither data.eval nor data.eval_fraction");
    }
    OARLOCK_ASSIGN(rows.paths, JobFiles(data, job_dir).Evaluated());
    rows.description = "the files of data.eval";
    return rows;
  }
  for (const pb::DataFile& file : manifest.files()) {
    OARLOCK_TRY(CheckUnchanged(storage, manifest, file));
    rows.paths.push_back(file.path());
  }
  rows.held_out_by = stored;
  const auto& partitions = manifest.data_partitions();
  rows.description = absl::StrFormat(
      "the %s%g%% of %s that data.eval_fraction holds out", stored.has_eval_time() ? "latest " : "",
      100 * stored.eval_fraction(),
      partitions.empty() ? "data.train" : "partition " + Quote(partitions.rbegin()->name()));
  return rows;
}

std::string EvaluatedModel(const std::string& job_dir, const pb::Manifest& manifest) {
  if (!manifest.has_latest_rows()) return job_dir;
  const pb::LatestRows& stage = manifest.latest_rows();
  // With evaluation.keep_best, the tag holds a better model than that of its own step.
  if (stage.evaluated_step() < stage.first_step()) return Cat(job_dir, "@", stage.evaluated_step());
  return Cat(job_dir, "@", kEvaluatedTag);
}

}  // namespace oarlock
