#include "report/report.h"

#include "base/any_storage.h"
#include "cli/insight_commands.h"
#include "cli/output.h"
#include "cli/result_file.h"
#include "cli/sample_check.h"
#include "cli/scored_files.h"
#include "report/page.h"

namespace oarlock {
namespace {

// A job that is running has yet to write some of its files, so names are refused and not only
// files.
Status CheckIsNoJobFile(Storage& storage, const std::string& out, const std::string& job_dir) {
  OARLOCK_ASSIGN(const std::string path, storage.Resolve(out));
  if (!path.starts_with(job_dir + "/") || (FolderOf(path) == job_dir && EndingOf(path) == ".html"))
    return OkStatus();
  return Mistake("--out ", out,
                 " lies among the job's own files; in the job's folder, give a name ",
                 "that ends in .html, such as ", job_dir, "/report.html");
}

Status CheckMayReplace(Storage& storage, const std::string& out) {
  const StatusOr<std::unique_ptr<FileReader>> file = storage.Open(out);
  if (absl::IsNotFound(file.status())) return OkStatus();
  std::string start(kPageStart.size(), '\0');
  const StatusOr<size_t> count = file.ok() ? (*file)->ReadAt(0, start) : file.status();
  if (!count.ok()) return UnreadableFile(Annotate(count.status(), "--out"));
  if (*count == 0 || start == kPageStart) return OkStatus();
  return Mistake("--out ", out, " exists, and is no earlier report; give another --out, or remove ",
                 "the file first");
}

Status CheckOut(Storage& storage, const std::string& out, const ReportOptions& options) {
  if (out.ends_with(".gz") || out.ends_with(".zst"))
    return Mistake("--out ", out, " would not be compressed; give a name that ends in .html");
  OARLOCK_TRY(CheckResultPath(out, options.paths));
  OARLOCK_TRY(CheckIsNoJobFile(storage, out, options.job_dir));
  return CheckMayReplace(storage, out);
}

}  // namespace

StatusOr<int> ReportCommand(const ScoreOptions& options, const InsightOptions& insight) {
  constexpr size_t kMostSlicings = 8;
  if (insight.by.size() > kMostSlicings)
    return Mistake("--by takes ", kMostSlicings, " columns at most");
  AnyStorage storage;
  ThreadPool pool(options.threads > 0 ? options.threads : UsableCores());
  ReportOptions wanted{
      .sample = {.most_rows = insight.most_rows, .seed = insight.seed, .kept = insight.by},
      .importance = {insight.shuffles, insight.seed},
      .predictor = {.device = options.device,
                    .passes = {{options.skipped_passes.begin(), options.skipped_passes.end()}}},
      .check_rows = [&](const Predictor& model, const RowSample& sample) {
        return CheckSample(model, sample, options, pool);
      }};
  OARLOCK_ASSIGN(wanted.job_dir, storage.Resolve(options.dir));
  OARLOCK_ASSIGN(wanted.paths, ExpandAll(options.files));
  OARLOCK_TRY(CheckOut(storage, options.out, wanted));
  OARLOCK_ASSIGN(const Report report, GatherReport(storage, wanted, pool));
  if (report.measurement.ok()) {
    // An empty file may be replaced, but not one of the job's evaluation files.
    OARLOCK_TRY(CheckResultPath(options.out, report.measurement->paths));
    for (const std::string& warning : report.measurement->warnings) Tell("warning: ", warning);
  } else {
    Tell("the page has no calibration, importance or slices: ",
         Message(report.measurement.status()));
  }
  OARLOCK_ASSIGN(const auto file, storage.Overwrite(options.out));
  OARLOCK_TRY(file->Append(PageOf(report)));
  OARLOCK_TRY(file->Sync());
  Tell("wrote ", options.out);
  return 0;
}

}  // namespace oarlock
