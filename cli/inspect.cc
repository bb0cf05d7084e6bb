#include <ranges>

#include <absl/strings/str_format.h>

#include "base/any_storage.h"
#include "base/path.h"
#include "checkpoint/address.h"
#include "checkpoint/ids.h"
#include "checkpoint/part.h"
#include "cli/commands.h"
#include "cli/describe_recipe.h"
#include "cli/model_commands.h"
#include "cli/output.h"
#include "cli/print_values.h"
#include "cli/program_file.h"
#include "data/files/partitions.h"
#include "framework/placement.h"
#include "inference/export.h"
#include "kernels/registry.h"
#include "models/model_folder.h"
#include "models/zoo.h"
#include "proto/features.h"
#include "settings/key.h"

namespace oarlock {
namespace {

std::string DirOf(const std::string& manifest_path) { return FolderOf(FullPath(manifest_path)); }

// Reading a section checks its checksum.
Status VerifyParts(Storage& storage, const std::string& manifest_path,
                   const pb::Manifest& manifest) {
  for (const pb::Part& part : std::views::reverse(manifest.parts())) {
    OARLOCK_ASSIGN(PartReader reader, PartReader::Open(storage, DirOf(manifest_path), part));
    for (const auto* sections : {&part.dense(), &part.tables()}) {
      for (const pb::Section& section : *sections) {
        OARLOCK_TRY(reader.Read(section, [](std::string_view) { return OkStatus(); }));
        OARLOCK_TRY(reader.ReadRemoved(section).status());
      }
    }
  }
  return OkStatus();
}

Status PrintCheckpoint(const std::string& path, const pb::Manifest& manifest) {
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(manifest.model().main()));
  std::string text;
  const auto line = [&](const char* name, const auto&... parts) {
    text += absl::StrFormat("%-12s%s\n", name, Escape(Cat(parts...)));
  };
  const pb::Progress& progress = manifest.progress();
  const pb::Job& job = manifest.job();
  int64_t rows = 0;
  for (const pb::DataFile& file : manifest.files()) rows += file.rows();
  line("checkpoint", path, ", of generation ", manifest.generation());
  line("step", WithCommas(progress.step()), ", after ", Count(progress.epoch(), "epoch"), " and ",
       Count(progress.epoch_row(), "row"));
  if (const pb::Parent& parent = manifest.parent(); manifest.has_parent())
    line("parent", parent.job_dir(), " at step ", WithCommas(parent.step()), ", digest ",
         parent.model_digest());
  for (const pb::Intervention& each : manifest.interventions()) {
    const std::string at = ", at step " + WithCommas(each.at_step());
    if (each.has_excluded_path()) line("excluded", each.excluded_path(), at);
    if (each.has_excluded_step()) line("excluded", "step ", each.excluded_step(), at);
    if (each.has_rewound_to_step())
      line("rewound", "to step ", WithCommas(each.rewound_to_step()), at);
  }
  if (!manifest.data_partitions().empty())
    line("partition", CurrentPartition(manifest).name(), ", number ",
         manifest.data_partitions_size());
  line("data", Count(rows, "row"), " in ", Count(manifest.files_size(), "file"), "; ",
       job.data().dense_size(), " dense and ", job.data().sparse_size(), " sparse columns");
  text += DescribeRecipe(job.data());
  line("model", ModelName(job), ", ", Count(manifest.model().main().blocks(0).ops_size(), "op"),
       "; ", job.optimizer().dense().type(), " (dense) and ", job.optimizer().sparse().type(),
       " (sparse)");
  line("digest", ModelDigest(manifest));
  line("table rows", WithCommas(TableRows(manifest)));
  for (const TablePlacement& table : placement.tables)
    line("table", table.name, ", ", table.width, " wide",
         job.tables().precision() == pb::ROW_PRECISION_FP32
             ? ""
             : ", " + Spelling(job.tables().precision()));
  for (const DensePlacement& dense : placement.dense)
    line("dense", dense.name, " ", ToString(dense.shape));
  for (const pb::Part& part : manifest.parts())
    line("part", part.name(), ", ", Count(part.bytes(), "byte"));
  return Print(text);
}

Status PrintManifest(Storage& storage, const std::string& path, const InspectOptions& options,
                     bool is_named) {
  OARLOCK_ASSIGN(const pb::Manifest last, ReadManifest(storage, path));
  const pb::Manifest manifest = is_named ? last : Served(last);
  if (ServesBest(last) && !is_named)
    Tell("this is the best model; training has come to step ", WithCommas(last.progress().step()));
  OARLOCK_TRY(Annotate(CheckStructure(manifest.model().main()), path));
  if (options.graphviz) return Print(ToGraphviz(manifest.model().main()));
  return options.values ? PrintValues(storage, DirOf(path), manifest)
                        : PrintCheckpoint(path, manifest);
}

Status VerifyCheckpoint(Storage& storage, const std::string& path) {
  OARLOCK_ASSIGN(const pb::Manifest manifest, ReadManifest(storage, path));
  OARLOCK_TRY(VerifyParts(storage, path, manifest));
  OARLOCK_TRY(ReadIds(storage, DirOf(path), manifest, [](const pb::Ids&) {}));
  return ServesBest(manifest) ? VerifyParts(storage, path, Served(manifest)) : OkStatus();
}

// A running job removes an old manifest before its parts. So parts that are missing are damage only
// if their manifest is still there.
bool WasPruned(Storage& storage, const std::string& path, const Status& failure) {
  return (absl::IsDataLoss(failure) || absl::IsNotFound(failure)) &&
         absl::IsNotFound(storage.Stat(path).status());
}

using ManifestLister = absl::FunctionRef<StatusOr<std::vector<std::string>>()>;

// `list` gives the manifests, oldest first, and is asked again if the job has removed them. A
// checkpoint that `is_named` by its step or tag does not give way to the best model.
Status InspectCheckpoints(Storage& storage, ManifestLister list, const InspectOptions& options,
                          bool is_named = false) {
  constexpr int kMostTries = 100;
  bool is_printed = false;
  for (int tries = 0; tries < kMostTries; ++tries) {
    OARLOCK_ASSIGN(const std::vector<std::string> paths, list());
    if (paths.empty()) break;
    if (!is_printed) {
      const Status printed = PrintManifest(storage, paths.back(), options, is_named);
      if (WasPruned(storage, paths.back(), printed)) continue;
      OARLOCK_TRY(printed);
      is_printed = true;
    }
    if (!options.verify) return OkStatus();
    int64_t verified = 0;
    for (const std::string& path : std::views::reverse(paths)) {
      const Status whole = VerifyCheckpoint(storage, path);
      if (WasPruned(storage, path, whole)) continue;
      OARLOCK_TRY(whole);
      ++verified;
    }
    if (verified == 0) continue;
    Tell("verified: every checksum of ", Count(verified, "checkpoint"), " matches");
    return OkStatus();
  }
  return Mistake("the job has removed the checkpoint at ", options.path,
                 " while it was read; keep one with `oarlock tag`, and name it as DIR@TAG");
}

// `startup` is null for a lone program.
Status InspectPrograms(const pb::ProgramDesc& main, const pb::ProgramDesc* startup,
                       const InspectOptions& options) {
  if (options.values) return Mistake("a program holds no values; give a job's folder");
  if (options.graphviz) {
    OARLOCK_TRY(Print(ToGraphviz(main)));
  } else if (startup != nullptr) {
    OARLOCK_TRY(Print("main program\n", ToText(main), "\nstartup program\n", ToText(*startup)));
  } else {
    OARLOCK_TRY(Print(ToText(main)));
  }
  if (!options.verify) return OkStatus();
  const OpRegistry registry = BuiltinOps();
  OARLOCK_TRY(Annotate(CheckProgram(registry, main), options.path));
  if (startup != nullptr) {
    OARLOCK_TRY(Annotate(CheckProgram(registry, *startup), options.path + ", startup program"));
  }
  Tell("verified: every op is known and fits its variables; a program has no checksums");
  return OkStatus();
}

Status InspectProgramFile(Storage& storage, const std::string& path,
                          const InspectOptions& options) {
  const StatusOr<FileInfo> info = storage.Stat(path);
  if (!info.ok()) return Mistake(Message(info.status()));
  const StatusOr<pb::ProgramDesc> program = ReadProgramFile(storage, path);
  OARLOCK_TRY(
      Annotate(program.status(), path + " is no job folder, checkpoint manifest or program"));
  return InspectPrograms(*program, nullptr, options);
}

Status InspectExport(Storage& storage, const InspectOptions& options) {
  if (options.values) return Mistake("--values is for a job's folder, not an export");
  OARLOCK_ASSIGN(const StoredModel model, OpenExport(storage, options.path));
  OARLOCK_TRY(options.graphviz ? Print(ToGraphviz(model.program)) : PrintExport(model));
  if (!options.verify) return OkStatus();
  OARLOCK_TRY(VerifyExport(model));
  Tell("verified: every checksum of the export matches");
  return OkStatus();
}

Status InspectFolder(Storage& storage, const InspectOptions& options) {
  if (HoldsExport(storage, options.path)) return InspectExport(storage, options);
  for (const std::string& dir : {CheckpointDir(options.path), options.path}) {
    const auto list = [&] { return CheckpointStore(&storage, dir).Manifests(); };
    OARLOCK_ASSIGN(const std::vector<std::string> paths, list());
    if (!paths.empty()) return InspectCheckpoints(storage, list, options);
  }
  if (HoldsModel(storage, options.path)) {
    OARLOCK_ASSIGN(const pb::Model model, LoadModel(storage, options.path));
    return InspectPrograms(model.main(), &model.startup(), options);
  }
  const std::string paddle_file = JoinPath(options.path, "__model__");
  if (storage.IsFile(paddle_file)) return InspectProgramFile(storage, paddle_file, options);
  return Mistake(
      options.path,
      " holds no checkpoint or model; give a job's folder, a saved model, or a program file");
}

Status Inspect(InspectOptions options) {
  if (options.values && options.graphviz) return Mistake("give --values or --graphviz, not both");
  AnyStorage storage;
  options.path = storage.Normalize(options.path);
  if (const auto address = CheckpointAddress::Parse(storage, options.path); address.when) {
    const auto find = [&]() -> StatusOr<std::vector<std::string>> {
      OARLOCK_ASSIGN(const FoundCheckpoint found, FindCheckpoint(storage, address));
      return std::vector{found.path};
    };
    return InspectCheckpoints(storage, find, options, /*is_named=*/true);
  }
  const NameKind kind = storage.KindOf(options.path).value_or(NameKind());
  // Among keys, a folder that is empty cannot be told from one that is absent.
  if (kind.is_folder || (!kind.is_file && !storage.TraitsOf(options.path).is_mounted))
    return InspectFolder(storage, options);
  const bool is_manifest = kind.is_file && FileNameOf(options.path).starts_with("manifest-");
  const auto only = [&] { return std::vector{options.path}; };
  return is_manifest ? InspectCheckpoints(storage, only, options)
                     : InspectProgramFile(storage, options.path, options);
}

}  // namespace

StatusOr<int> InspectCommand(const InspectOptions& options) {
  OARLOCK_TRY(Inspect(options));
  return 0;
}

}  // namespace oarlock
