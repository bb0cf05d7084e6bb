#include "inference/export.h"

#include <absl/container/flat_hash_set.h>

#include "base/folder_update.h"
#include "base/hash.h"
#include "base/sealed.h"
#include "checkpoint/sorted_rows.h"
#include "data/features/keys.h"
#include "data/features/side_table.h"
#include "framework/placement.h"
#include "framework/tensor_file.h"
#include "inference/newer_tables.h"
#include "inference/trained_model.h"
#include "kernels/registry.h"
#include "settings/defaults.h"
#include "settings/upgrade.h"
#include "table/mapped_table.h"

namespace oarlock {
namespace {

constexpr Format kExportFormat{"OARLMODL", 4};

std::string ManifestPath(const std::string& dir) { return Cat(dir, "/", FolderUpdate::kManifest); }

// A combined parameter file holds every persistable variable, so the stored program's tables are
// not.
void MarkTables(const pb::Export& manifest, bool is_parameter, pb::ProgramDesc& program) {
  absl::flat_hash_set<std::string> names;
  for (const pb::ExportedTable& table : manifest.tables()) names.insert(table.variable());
  for (pb::VarDesc& var : *program.mutable_blocks(0)->mutable_vars()) {
    if (!names.contains(var.name())) continue;
    var.set_persistable(is_parameter);
    var.set_is_parameter(is_parameter);
  }
}

std::string IdOf(const pb::Export& origin, const pb::ProgramDesc& program,
                 const ExportOptions& options) {
  Digest digest;
  digest.Add(
      Cat(origin.model_digest(), origin.recipe().SerializeAsString(), program.SerializeAsString()),
      options.encoding);
  return Cat(absl::Hex(digest.high, absl::kZeroPad16), absl::Hex(digest.low, absl::kZeroPad16));
}

StatusOr<pb::ExportedFile> WriteFile(Storage& storage, const std::string& dir,
                                     const std::string& name, std::string_view bytes) {
  OARLOCK_ASSIGN(ExportedFileWriter writer, ExportedFileWriter::Create(storage, dir, name));
  OARLOCK_TRY(writer.Append(bytes));
  OARLOCK_ASSIGN(pb::ExportedFile file, writer.Finish());
  file.clear_block_checksums();  // It is read whole.
  return file;
}

Status WriteTable(Storage& storage, const std::string& dir, const TablePlacement& table,
                  const ExportOptions& options, SortedRows& rows, pb::Export& manifest) {
  pb::ExportedTable desc;
  desc.set_variable(table.name);
  desc.set_width(table.width);
  desc.set_rows(rows.Count(table.name));
  desc.set_encoding(options.encoding);
  OARLOCK_ASSIGN(
      MappedTableWriter writer,
      MappedTableWriter::Create(storage, dir, manifest.id(),
                                Cat("table", manifest.tables_size(), options.name_tag), desc));
  OARLOCK_TRY(
      rows.ForEach(table.name, options.buffer_bytes,
                   [&](uint64_t key, const float* weights) { return writer.Add(key, weights); }));
  OARLOCK_ASSIGN(*manifest.add_tables(), writer.Finish());
  return OkStatus();
}

Status WriteSideTables(Storage& storage, const std::string& dir, const SideTables& tables,
                       const ExportOptions& options, pb::Export& manifest) {
  for (const auto& table : tables) {
    const std::string name = Cat("table", manifest.side_tables_size(), options.name_tag, ".side");
    OARLOCK_ASSIGN(*manifest.add_side_tables(), WriteFile(storage, dir, name, table->bytes()));
  }
  return OkStatus();
}

Status WriteModel(Storage& storage, const std::string& dir, StoredModel model, SortedRows& rows,
                  const ExportOptions& options, pb::Export& manifest) {
  manifest = *model.origin;
  OARLOCK_TRY(WriteSideTables(storage, dir, *model.side_tables, options, manifest));
  manifest.set_id(IdOf(manifest, model.program, options));
  OARLOCK_ASSIGN(const Placement placement, PlanPlacement(model.program));
  for (const TablePlacement& table : placement.tables) {
    OARLOCK_TRY(Annotate(WriteTable(storage, dir, table, options, rows, manifest),
                         "table " + Quote(table.name)));
  }
  MarkTables(manifest, /*is_parameter=*/false, model.program);
  Parameters parameters;
  for (auto& [name, value] : model.weights) parameters[name] = *std::exchange(value, nullptr);
  OARLOCK_ASSIGN(const std::string bytes, SerializeParameters(model.program, parameters));
  const std::string stem = "model" + options.name_tag;
  OARLOCK_ASSIGN(*manifest.mutable_parameters(),
                 WriteFile(storage, dir, stem + ".pdiparams", bytes));
  OARLOCK_ASSIGN(*manifest.mutable_program(),
                 WriteFile(storage, dir, stem + ".pdmodel", model.program.SerializeAsString()));
  return OkStatus();
}

// `parse` goes first, as its error says more than a checksum does.
template <typename Parse>
auto ReadFile(Storage& storage, const std::string& dir, const pb::ExportedFile& file, Parse parse)
    -> decltype(parse("")) {
  OARLOCK_ASSIGN(const std::string path, PathOf(dir, file));
  OARLOCK_ASSIGN(const std::string bytes, storage.ReadAll(path));
  auto parsed = parse(bytes);
  if (parsed.ok() && Hash64(bytes) == file.checksum()) return parsed;
  return Error(StatusCode::kDataLoss, path, " is damaged, or of another export: ",
               parsed.ok() ? "its checksum does not match" : Message(parsed.status()));
}

}  // namespace

StatusOr<pb::Export> WriteExportFiles(Storage& storage, const std::string& job_dir,
                                      const std::string& dir, const ExportOptions& options) {
  pb::Export manifest;
  const auto write = [&](const std::string& from, const pb::Manifest& saved) -> Status {
    OARLOCK_ASSIGN(SortedRows rows, SortedRows::Open(storage, from, saved));
    OARLOCK_ASSIGN(StoredModel model, ModelWithoutTables(storage, job_dir, from, saved));
    OARLOCK_TRY(ReplaceSideTables(storage, options, model));
    return WriteModel(storage, dir, std::move(model), rows, options, manifest);
  };
  OARLOCK_TRY(WithLatestCheckpoint(storage, job_dir, write));
  return manifest;
}

std::string SealManifest(const pb::Export& manifest) {
  return kExportFormat.Seal(manifest.SerializeAsString());
}

bool HoldsExport(Storage& storage, const std::string& dir) {
  return storage.IsFile(ManifestPath(dir));
}

StatusOr<pb::Export> ReadExport(Storage& storage, const std::string& dir) {
  const std::string path = ManifestPath(dir);
  OARLOCK_ASSIGN(const std::string bytes, storage.ReadAll(path));
  const StatusOr<std::string_view> payload = kExportFormat.Unseal(bytes);
  OARLOCK_TRY(Annotate(payload.status(), path));
  pb::Export manifest;
  if (!manifest.ParseFromArray(payload->data(), static_cast<int>(payload->size()))) {
    return Error(StatusCode::kDataLoss, path, " does not parse");
  }
  OARLOCK_TRY(Annotate(Upgrade(*manifest.mutable_recipe()), path));
  *manifest.mutable_recipe() = RecipeOf(manifest.recipe());
  if (manifest.key_version() >= 1 && manifest.key_version() <= kKeyVersion) return manifest;
  return Error(StatusCode::kUnimplemented, path, " has keys of version ", manifest.key_version(),
               ", and this oarlock makes those up to version ", kKeyVersion);
}

StatusOr<StoredModel> OpenExportFiles(Storage& storage, const std::string& dir,
                                      const pb::Export& manifest) {
  StoredModel model{.origin = manifest};
  OARLOCK_ASSIGN(model.program, ReadFile(storage, dir, manifest.program(), ParseProgram));
  OARLOCK_ASSIGN(Parameters parameters,
                 ReadFile(storage, dir, manifest.parameters(), [&](std::string_view bytes) {
                   return ParseParameters(model.program, bytes);
                 }));
  for (auto& [name, value] : parameters)
    model.weights[name] = std::make_shared<HostTensor>(std::move(value));
  for (const pb::ExportedTable& table : manifest.tables()) {
    OARLOCK_ASSIGN(model.tables[table.variable()],
                   MappedTable::Open(storage, dir, manifest.id(), table));
  }
  std::vector<std::string> side_paths;
  for (const pb::ExportedFile& file : manifest.side_tables()) {
    OARLOCK_ASSIGN(side_paths.emplace_back(), PathOf(dir, file));
  }
  OARLOCK_ASSIGN(SideTables side_tables, SideTables::Read(storage, manifest.recipe(), side_paths));
  model.side_tables = std::make_shared<SideTables>(std::move(side_tables));
  MarkTables(manifest, /*is_parameter=*/true, model.program);
  return model;
}

StatusOr<StoredModel> OpenExport(Storage& storage, const std::string& dir) {
  OARLOCK_ASSIGN(pb::Export manifest, ReadExport(storage, dir));
  while (true) {
    StatusOr<StoredModel> model = OpenExportFiles(storage, dir, manifest);
    if (model.ok()) return model;
    // Each export that replaces another has file names of its own.
    const StatusOr<pb::Export> now = ReadExport(storage, dir);
    if (!now.ok() ||
        (now->id() == manifest.id() && now->program().name() == manifest.program().name())) {
      return model;
    }
    manifest = *now;
  }
}

Status VerifyExport(const StoredModel& model) {
  for (const auto& [name, table] : model.tables)
    OARLOCK_TRY(static_cast<const MappedTable&>(*table).Verify());
  return OkStatus();
}

}  // namespace oarlock
