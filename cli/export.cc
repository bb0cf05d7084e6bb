#include "inference/export.h"

#include "base/any_storage.h"
#include "cli/model_commands.h"
#include "cli/output.h"
#include "inference/export_folder.h"
#include "interop/onnx/onnx.h"
#include "runtime/job_result.h"

namespace oarlock {
namespace {

// An ONNX model starts with its version, and then its producer's name.
bool IsOurOnnx(Storage& storage, const std::string& path) {
  const auto file = storage.Open(path);
  std::string start(16, '\0');
  return file.ok() && (*file)->ReadAt(0, start).ok() &&
         start.substr(2).starts_with("\x12\x07oarlock");
}

// Whether there is an export to replace. Only an earlier export of the same format is ever
// replaced. What was put into its folder, such as its ONNX form, would pass for a part of the new
// one.
StatusOr<bool> CheckTarget(Storage& storage, const std::string& out,
                           const ExportCommandOptions& options) {
  const bool is_onnx = options.format == "onnx";
  OARLOCK_ASSIGN(const NameKind kind, storage.KindOf(out));
  if (!kind.is_file && !kind.is_folder) return false;
  if (!is_onnx && !kind.is_file && IsVacant(storage, out).value_or(false)) return false;
  const StatusOr<std::vector<std::string>> others = FilesBesideExport(storage, out);
  OARLOCK_TRY(IsTransient(others.status()) ? others.status() : OkStatus());
  if (is_onnx ? !IsOurOnnx(storage, out) : !others.ok()) {
    return Mistake(options.out, " exists, and is no export of that format; give another --out");
  }
  if (!options.overwrite)
    return Mistake(options.out, " exists; give another --out, or --overwrite");
  if (is_onnx || others->empty()) return true;
  return Mistake(options.out, " holds ", Quote(others->front()),
                 ", which is no part of the export; move it, or give another --out");
}

StatusOr<ExportOptions> SettingsOf(const ExportCommandOptions& options, std::string name_tag) {
  ExportOptions settings{.name_tag = std::move(name_tag),
                         .warn = [](const std::string& text) { Tell("warning: ", text); }};
  if (!options.quantize.empty()) {
    settings.encoding =
        options.quantize == "fp16" ? pb::ExportedTable::FP16 : pb::ExportedTable::INT8;
  }
  for (const std::string& join : options.joins) {
    const size_t equals = join.find('=');
    if (equals == std::string::npos || equals + 1 == join.size())
      return Mistake("--join takes NAME=FILE, not ", Quote(join));
    const std::string name = FoldCase(join.substr(0, equals));
    if (!settings.side_files.emplace(name, FullPath(join.substr(equals + 1))).second)
      return Mistake("--join names ", Quote(name), " twice");
  }
  return settings;
}

StatusOr<pb::Export> ExportNative(Storage& storage, const std::string& job_dir,
                                  const std::string& out, const ExportCommandOptions& options) {
  OARLOCK_ASSIGN(const auto update, storage.UpdateFolder(out));
  OARLOCK_ASSIGN(const ExportOptions settings, SettingsOf(options, update->name_tag()));
  OARLOCK_ASSIGN(pb::Export manifest,
                 WriteExportFiles(storage, job_dir, update->staging_folder(), settings));
  // The writing may have taken long.
  OARLOCK_TRY(CheckTarget(storage, out, options).status());
  OARLOCK_TRY(PublishExport(storage, *update, manifest));
  return manifest;
}

// `dir` is a job's folder or a native export.
StatusOr<pb::Export> ExportOnnx(Storage& storage, const std::string& dir, const std::string& out,
                                const ExportCommandOptions& options) {
  // A job's model first becomes a native export, which is staged and never committed.
  OARLOCK_ASSIGN(const auto scratch, storage.UpdateFolder(out + ".native"));
  const auto open = [&]() -> StatusOr<StoredModel> {
    if (HoldsExport(storage, dir)) return OpenExport(storage, dir);
    const std::string& staged = scratch->staging_folder();
    OARLOCK_ASSIGN(const ExportOptions settings, SettingsOf(options, scratch->name_tag()));
    OARLOCK_ASSIGN(const pb::Export manifest, WriteExportFiles(storage, dir, staged, settings));
    return OpenExportFiles(storage, staged, manifest);
  };
  OARLOCK_ASSIGN(const StoredModel model, open());
  OARLOCK_ASSIGN(const std::string bytes, ToOnnx(model));
  OARLOCK_ASSIGN(const auto file, storage.Overwrite(out));
  OARLOCK_TRY(file->Append(bytes));
  OARLOCK_TRY(CheckTarget(storage, out, options).status());
  OARLOCK_TRY(file->Sync());
  return *model.origin;
}

}  // namespace

StatusOr<int> ExportCommand(const ExportCommandOptions& options) {
  const bool is_onnx = options.format == "onnx";
  if (is_onnx && !options.quantize.empty())
    return Mistake("--quantize is only for --format native");
  AnyStorage storage;
  const std::string dir = storage.Normalize(options.dir);
  if ((!is_onnx || !options.joins.empty()) && HoldsExport(storage, dir))
    return Mistake(options.dir, " is an export already; give the job's folder");
  OARLOCK_ASSIGN(const std::string out, storage.Resolve(options.out));
  OARLOCK_ASSIGN(const bool replaces_one, CheckTarget(storage, out, options));
  OARLOCK_TRY(
      CheckFit(storage, dir, replaces_one ? ModelUse::kReplacingExport : ModelUse::kExport));
  OARLOCK_ASSIGN(const pb::Export manifest,
                 (is_onnx ? ExportOnnx : ExportNative)(storage, dir, out, options));
  int64_t rows = 0;
  for (const pb::ExportedTable& table : manifest.tables()) rows += table.rows();
  OARLOCK_TRY(Print("exported ", manifest.id(), ": step ", WithCommas(manifest.step()), ", ",
                    Count(rows, "table row"), ", in ", options.out, "\n"));
  return 0;
}

}  // namespace oarlock
