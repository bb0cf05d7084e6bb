#include "report/report.h"

#include "checkpoint/address.h"
#include "insight/held_out.h"
#include "insight/trained_files.h"
#include "job/job_yaml.h"
#include "runtime/job_folder.h"
#include "runtime/job_result.h"

namespace oarlock {
namespace {

StatusOr<pb::Manifest> TrainedManifest(Storage& storage, const std::string& job_dir) {
  OARLOCK_ASSIGN(std::optional<pb::Manifest> manifest,
                 CheckpointStore(&storage, CheckpointDir(job_dir)).Latest());
  if (!manifest) return Mistake("the job has saved no checkpoint");
  if (LifetimeSteps(*manifest) == 0) return Mistake("the job has saved no trained model");
  return *std::move(manifest);
}

// Measures one job's model. Its steps return any error, and note whether the caller is to blame.
class Measurer {
 public:
  // All three must outlive it.
  Measurer(Storage* storage, const ReportOptions* options, const JobRecord* job)
      : storage_(*storage), options_(*options), job_(*job) {}

  StatusOr<Measurement> Measure(ThreadPool& pool) {
    OARLOCK_ASSIGN(const pb::Manifest manifest, TrainedManifest(storage_, job_.dir));
    HeldOutRows source{.paths = options_.paths, .description = "the files that were given"};
    if (uses_own_rows()) {
      OARLOCK_ASSIGN(source, FindHeldOutRows(storage_, job_.dir, manifest, LastData(manifest)));
    }
    OARLOCK_TRY(OpenModel(manifest));
    is_callers_fault_ = !uses_own_rows();
    OARLOCK_ASSIGN(const RowSample sample, Draw(source));
    OARLOCK_ASSIGN(const EncodedRows rows, EncodedRows::Of(sample, model_->side_tables()));
    if (!uses_own_rows() && options_.check_rows) {
      OARLOCK_TRY(options_.check_rows(*model_, sample));
    }
    // Only --by can be a Mistake from here on.
    is_callers_fault_ = true;
    OARLOCK_ASSIGN(Assessment assessment,
                   Assess(ScorerOf(model_.get(), source.held_out_by.has_value()), sample, rows,
                          options_.sample.kept, options_.importance, pool));
    Measurement measurement{.rows_description = source.description,
                            .paths = source.paths,
                            .offered_rows = sample.offered_rows(),
                            .drawn_rows = sample.drawn_rows(),
                            .model_step = model_->origin()->step(),
                            .is_before_latest_rows = address_ != job_.dir,
                            .assessment = std::move(assessment)};
    if (source.held_out_by) return measurement;
    std::string warning = TrainedRowsWarning(storage_, address_, *model_->origin(), sample);
    if (!warning.empty()) measurement.warnings.push_back(std::move(warning));
    return measurement;
  }

  // Whether a Mistake of Measure lies in the options.
  bool is_callers_fault() const { return is_callers_fault_; }

 private:
  bool uses_own_rows() const { return options_.paths.empty(); }

  pb::DataConfig LastData(const pb::Manifest& manifest) const {
    const StatusOr<WrittenJob> used = ParseJobYaml(job_.settings, UsedJobPath(job_.dir), {});
    return used.ok() && used->job.has_data() ? used->job.data() : manifest.job().data();
  }

  Status OpenModel(const pb::Manifest& manifest) {
    address_ = uses_own_rows() ? EvaluatedModel(job_.dir, manifest) : job_.dir;
    StatusOr<std::unique_ptr<Predictor>> opened =
        Predictor::Open({.path = address_}, options_.predictor);
    if (!opened.ok() && absl::IsInvalidArgument(opened.status())) {
      // A model that is there is refused only for a device or a pass that does not exist.
      is_callers_fault_ = FindModel(storage_, CheckpointAddress::Parse(storage_, address_)).ok();
    }
    OARLOCK_ASSIGN(model_, std::move(opened));
    if (!uses_own_rows() || !manifest.job().data().has_eval_time() || manifest.has_latest_rows())
      return OkStatus();
    // A running job may have begun to train its latest rows meanwhile.
    OARLOCK_ASSIGN(const pb::Manifest now, TrainedManifest(storage_, job_.dir));
    return now.has_latest_rows() ? OpenModel(now) : OkStatus();
  }

  StatusOr<RowSample> Draw(const HeldOutRows& source) {
    const pb::DataConfig& recipe = model_->origin()->recipe();
    SampleOptions options = options_.sample;
    options.held_out_by = source.held_out_by;
    StatusOr<RowSample> sample = DrawSample(storage_, recipe, source.paths, options);
    if (sample.ok() || is_callers_fault_ || options.kept.empty()) return sample;
    options.kept.clear();
    is_callers_fault_ = DrawSample(storage_, recipe, source.paths, options).ok();
    return sample;
  }

  Storage& storage_;
  const ReportOptions& options_;
  const JobRecord& job_;
  std::string address_;
  std::unique_ptr<Predictor> model_;
  bool is_callers_fault_ = false;
};

}  // namespace

StatusOr<Report> GatherReport(Storage& storage, const ReportOptions& options, ThreadPool& pool) {
  Report report;
  OARLOCK_ASSIGN(report.job, ReadJobRecord(storage, options.job_dir));
  if (const StatusOr<pb::Manifest> manifest = TrainedManifest(storage, options.job_dir);
      manifest.ok()) {
    // A master that wants certificates tells this caller nothing.
    if (report.job.step == 0) {
      report.job.step = manifest->progress().step();
      report.job.rows_trained = manifest->progress().rows_trained();
    }
    const Status gate = CheckGate(storage, options.job_dir, *manifest, "See `oarlock eval`");
    if (!gate.ok()) report.job.warnings.insert(report.job.warnings.begin(), Message(gate));
  }
  Measurer measurer(&storage, &options, &report.job);
  report.measurement = measurer.Measure(pool);
  const Status& status = report.measurement.status();
  if (IsTransient(status) || (absl::IsInvalidArgument(status) && measurer.is_callers_fault()))
    return status;
  return report;
}

}  // namespace oarlock
