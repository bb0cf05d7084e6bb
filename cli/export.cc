#include "inference/export.h"

#include <cstdio>
#include <filesystem>

#include <absl/cleanup/cleanup.h>

#include "base/any_storage.h"
#include "cli/model_commands.h"
#include "cli/output.h"
#include "inference/export_folder.h"
#include "interop/onnx/onnx.h"
#include "runtime/job_result.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

// An ONNX model starts with its version, and then its producer's name.
bool IsOurOnnx(const fs::path& path) {
  const auto file = LocalStorage().Open(path);
  std::string start(16, '\0');
  return file.ok() && (*file)->ReadAt(0, start).ok() &&
         start.substr(2).starts_with("\x12\x07oarlock");
}

// Only an earlier export of the same format is ever replaced. What was put into its folder, such as
// its ONNX form, would pass for a part of the new one.
Status CheckTarget(const fs::path& out, const ExportCommandOptions& options) {
  std::error_code error;
  const bool is_onnx = options.format == "onnx";
  if (!fs::exists(out, error) ||
      (!is_onnx && fs::is_directory(out, error) && fs::is_empty(out, error))) {
    return OkStatus();
  }
  const StatusOr<std::vector<std::string>> others = FilesBesideExport(out);
  if (is_onnx ? !fs::is_regular_file(out, error) || !IsOurOnnx(out) : !others.ok()) {
    return Mistake(options.out, " exists, and is no export of that format; give another --out");
  }
  if (!options.overwrite)
    return Mistake(options.out, " exists; give another --out, or --overwrite");
  if (is_onnx || others->empty()) return OkStatus();
  return Mistake(options.out, " holds ", Quote(others->front()),
                 ", which is no part of the export; move it, or give another --out");
}

// Its name is hidden, and it lies on the file system of `out`.
StatusOr<fs::path> MakeStagingFolder(const fs::path& out) {
  std::error_code error;
  fs::create_directories(out.parent_path(), error);
  std::string path = out.parent_path() / Cat(".", out.filename().string(), ".partial-XXXXXX");
  if (mkdtemp(path.data()) == nullptr) return SystemError("make a folder beside", out.string());
  return fs::path(path);
}

// A file, or a folder where there is no other.
Status Publish(const fs::path& staged, const fs::path& out) {
  if (rename(staged.c_str(), out.c_str()) != 0)
    return SystemError("put the export at", out.string());
  return SyncFolder(out.parent_path());
}

Status WriteOnnx(const std::string& export_dir, const std::string& path) {
  OARLOCK_ASSIGN(const StoredModel model, OpenExport(export_dir));
  OARLOCK_ASSIGN(const std::string bytes, ToOnnx(model));
  return LocalStorage().CreateIfAbsent(path, bytes);
}

}  // namespace

StatusOr<int> ExportCommand(const ExportCommandOptions& options) {
  const bool is_onnx = options.format == "onnx";
  if (is_onnx && !options.quantize.empty())
    return Mistake("--quantize is only for --format native");
  if (IsRemote(options.out))
    return Mistake("--out must be a local path, as an export is mapped into memory");
  const bool from_export = HoldsExport(options.dir);
  if (from_export && !is_onnx)
    return Mistake(options.dir, " is an export already; give the job's folder");
  std::error_code error;
  fs::path out = fs::weakly_canonical(fs::absolute(options.out), error);
  if (error) return Mistake("cannot use ", options.out, ": ", error.message());
  if (!out.has_filename()) out = out.parent_path();
  OARLOCK_TRY(CheckTarget(out, options));
  AnyStorage storage;
  const bool replaces_one = fs::exists(out, error) && !fs::is_empty(out, error);
  OARLOCK_TRY(CheckFit(storage, options.dir,
                       replaces_one ? ModelUse::kReplacingExport : ModelUse::kExport));
  OARLOCK_ASSIGN(const fs::path staging, MakeStagingFolder(out));
  const absl::Cleanup tidy = [&] { fs::remove_all(staging, error); };

  ExportOptions settings;
  const bool replaces_folder = !is_onnx && HoldsExport(out);
  if (replaces_folder) settings.name_tag = NewNameTag();
  if (!options.quantize.empty()) {
    settings.encoding =
        options.quantize == "fp16" ? pb::ExportedTable::FP16 : pb::ExportedTable::INT8;
  }
  const fs::path native = from_export ? fs::path(options.dir) : staging / "native";
  OARLOCK_ASSIGN(
      const pb::Export manifest,
      from_export ? ReadExport(native) : WriteExport(storage, options.dir, native, settings));
  OARLOCK_TRY(is_onnx ? WriteOnnx(native, staging / "onnx") : OkStatus());
  OARLOCK_TRY(CheckTarget(out, options));
  OARLOCK_TRY(replaces_folder ? ReplaceExport(native, out)
                              : Publish(is_onnx ? staging / "onnx" : native, out));
  int64_t rows = 0;
  for (const pb::ExportedTable& table : manifest.tables()) rows += table.rows();
  OARLOCK_TRY(Print("exported ", manifest.id(), ": step ", WithCommas(manifest.step()), ", ",
                    Count(rows, "table row"), ", in ", options.out, "\n"));
  return 0;
}

}  // namespace oarlock
