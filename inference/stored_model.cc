#include "inference/stored_model.h"

#include "base/any_storage.h"
#include "base/path.h"
#include "checkpoint/address.h"
#include "framework/limits.h"
#include "framework/tensor_file.h"
#include "inference/export.h"
#include "inference/trained_model.h"
#include "models/model_folder.h"

namespace oarlock {
namespace {

constexpr const char* kHowToSave = "; save an inference model with Paddle 2.6 or earlier";

// Whatever reads the path reports an error in asking.
bool Exists(Storage& storage, const std::string& path) {
  const NameKind kind = storage.KindOf(path).value_or(NameKind());
  return kind.is_file || kind.is_folder;
}

StatusOr<pb::ProgramDesc> Parse(std::string_view bytes) {
  StatusOr<pb::ProgramDesc> program = ParseProgram(bytes);
  if (program.ok()) return program;
  if (bytes.starts_with('\x80') || bytes.starts_with("(dp")) {
    return Mistake("it is a Python pickle, which Oarlock never opens, as that could run code",
                   kHowToSave);
  }
  const size_t first = bytes.find_first_not_of(" \t\r\n");
  if (first != std::string_view::npos && bytes[first] == '{') {
    return Mistake("it is JSON, like Paddle 3's PIR programs, which Oarlock does not read",
                   kHowToSave, ", or with FLAGS_enable_pir_api=0");
  }
  return program.status();
}

StatusOr<pb::ProgramDesc> ReadProgram(Storage& storage, const std::string& path) {
  const StatusOr<std::unique_ptr<FileReader>> file = storage.Open(path);
  if (!file.ok()) return UnreadableFile(file.status());
  OARLOCK_ASSIGN(const FileInfo info, storage.Stat(path));
  // Of a file that is too large, this is enough to say what it is.
  std::string bytes(std::min(info.bytes, kMostProgramBytes + 1), '\0');
  OARLOCK_ASSIGN(const size_t count, (*file)->ReadAt(0, bytes));
  StatusOr<pb::ProgramDesc> program = Parse(std::string_view(bytes).substr(0, count));
  OARLOCK_TRY(Annotate(program.status(), path));
  return program;
}

// The one file of the folder that has `ending`; empty if there is none.
StatusOr<std::string> OnlyFile(Storage& storage, const std::string& dir, std::string_view ending) {
  OARLOCK_ASSIGN(Names names, storage.List(dir));
  std::erase_if(names, [&](const std::string& name) { return !name.ends_with(ending); });
  if (names.size() < 2) return names.empty() ? "" : Cat(dir, "/", names[0]);
  return Mistake(dir, " holds several models, such as ", Quote(names[0]), " and ", Quote(names[1]),
                 "; give the file of one");
}

StatusOr<std::string> FindProgram(Storage& storage, const std::string& path) {
  for (const std::string& file : {path, path + ".pdmodel", path + "/__model__", path + ".json"}) {
    if (storage.IsFile(file)) return file;
  }
  OARLOCK_ASSIGN(const NameKind kind, storage.KindOf(path));
  if (!kind.is_folder) return Mistake("there is no model at ", path);
  for (const char* ending : {".pdmodel", ".pdparams"}) {
    OARLOCK_ASSIGN(std::string file, OnlyFile(storage, path, ending));
    if (!file.empty()) return file;
  }
  OARLOCK_ASSIGN(const std::string parameters, OnlyFile(storage, path, ".pdiparams"));
  if (std::string json = WithoutEnding(parameters) + ".json"; storage.IsFile(json)) return json;
  return Mistake(
      path,
      " holds no checkpoint or model; give a job's folder, an export, or Paddle's inference model");
}

// Where Paddle puts them. A folder has a file for each variable.
std::string FindParameters(Storage& storage, const std::string& program) {
  if (EndingOf(program) == ".pdmodel") return WithoutEnding(program) + ".pdiparams";
  std::string folder = storage.Resolve(FolderOf(program)).value_or(FolderOf(program));
  for (const char* name : {"__params__", "params"}) {
    if (storage.IsFile(JoinPath(folder, name))) return JoinPath(folder, name);
  }
  return folder;
}

bool IsWeight(const pb::VarDesc& var) {
  return var.persistable() && (var.type().type() == pb::VarType::LOD_TENSOR ||
                               var.type().type() == pb::VarType::SELECTED_ROWS);
}

StatusOr<Parameters> ReadParameters(Storage& storage, const ModelSource& source,
                                    const pb::ProgramDesc& program, const std::string& beside,
                                    bool has_scope) {
  if (source.parameter_bytes) return ParseParameters(program, *source.parameter_bytes);
  const std::string& path = source.parameters_file.empty() ? beside : source.parameters_file;
  const bool is_optional = source.parameters_file.empty() &&
                           (has_scope || std::ranges::none_of(program.blocks(0).vars(), IsWeight));
  if (path.empty() || (is_optional && !Exists(storage, path))) return Parameters();
  return LoadParameters(storage, program, path);
}

StatusOr<StoredModel> OpenProgram(Storage& storage, const ModelSource& source, bool has_scope) {
  StoredModel model;
  std::string beside;
  if (source.program_bytes) {
    const StatusOr<pb::ProgramDesc> program = Parse(*source.program_bytes);
    OARLOCK_TRY(Annotate(program.status(), "the program's buffer"));
    model.program = *program;
  } else {
    OARLOCK_ASSIGN(const std::string file,
                   source.path.empty() ? source.program_file
                                       : FindProgram(storage, storage.Normalize(source.path)));
    OARLOCK_ASSIGN(model.program, ReadProgram(storage, file));
    if (!source.path.empty()) beside = FindParameters(storage, file);
  }
  OARLOCK_ASSIGN(Parameters parameters,
                 ReadParameters(storage, source, model.program, beside, has_scope));
  for (auto& [name, value] : parameters)
    model.weights[name] = std::make_shared<HostTensor>(std::move(value));
  return model;
}

StatusOr<StoredModel> OpenSource(Storage& storage, const ModelSource& source, bool has_scope) {
  const int programs =
      !source.path.empty() + !source.program_file.empty() + source.program_bytes.has_value();
  const int parameters = !source.parameters_file.empty() + source.parameter_bytes.has_value();
  if (programs != 1) {
    return Mistake(programs == 0 ? "no model was given" : "more than one model was given",
                   ": give a model's path, or a program file, or a program in memory");
  }
  if (parameters > (source.path.empty() ? 1 : 0)) {
    return Mistake("give the parameters once: in the model's path, or as a file, or in memory");
  }
  if (source.path.empty()) return OpenProgram(storage, source, has_scope);
  const std::string path = storage.Normalize(source.path);
  // A reader of an export needs no right to list, so most errors here wait for a later call.
  const StatusOr<NameKind> checkpoints = storage.KindOf(CheckpointDir(path));
  OARLOCK_TRY(IsTransient(checkpoints.status()) ? checkpoints.status() : OkStatus());
  if (checkpoints.ok() && checkpoints->is_folder)
    return OpenJob(storage, path, source.whole_program);
  if (HoldsExport(storage, path)) return OpenExport(storage, path);
  if (!Exists(storage, path) && CheckpointAddress::Parse(storage, path).when)
    return OpenJob(storage, path, source.whole_program);
  if (HoldsModel(storage, path)) {
    return Mistake(
        source.path,
        " holds a program to train, with no weights; give the job's folder or its export");
  }
  return OpenProgram(storage, source, has_scope);
}

Status TakeFromScope(const pb::VarDesc& var, const Weights* scope, StoredModel& model) {
  if (scope == nullptr || !scope->contains(var.name())) {
    return Mistake("it has no value: give the model's parameters, or a scope that holds them");
  }
  const HostTensor& value = *(model.weights[var.name()] = scope->at(var.name()));
  OARLOCK_TRY(value.Check());
  OARLOCK_ASSIGN(const Tensor declared, Describe(var));
  if (value.kind == declared.kind && value.type == declared.type &&
      Agree(value.shape, declared.shape)) {
    return OkStatus();
  }
  return Mistake("the program declares ", NameOf(declared.type), ToString(declared.shape),
                 ", but the scope holds ", NameOf(value.type), ToString(value.shape));
}

bool AreEqual(const HostTensor& a, const HostTensor& b) {
  return std::tie(a.kind, a.type, a.shape, a.lod, a.row_ids, a.height, a.bytes) ==
         std::tie(b.kind, b.type, b.shape, b.lod, b.row_ids, b.height, b.bytes);
}

}  // namespace

StatusOr<StoredModel> OpenModel(const ModelSource& source, Weights* scope) {
  AnyStorage storage;
  return OpenModel(storage, source, scope);
}

StatusOr<StoredModel> OpenModel(Storage& storage, const ModelSource& source, Weights* scope) {
  OARLOCK_ASSIGN(StoredModel model, OpenSource(storage, source, scope != nullptr));
  for (const pb::VarDesc& var : model.program.blocks(0).vars()) {
    if (!IsWeight(var) || model.weights.contains(var.name()) || model.tables.contains(var.name()))
      continue;
    OARLOCK_TRY(Annotate(TakeFromScope(var, scope, model), "variable " + Quote(var.name())));
  }
  if (scope == nullptr) return model;
  for (auto& [name, value] : model.weights) {
    std::shared_ptr<const HostTensor>& held = (*scope)[name];
    // Models that agree on a parameter share it.
    if (held == nullptr || !AreEqual(*held, *value)) held = value;
    value = held;
  }
  return model;
}

}  // namespace oarlock
