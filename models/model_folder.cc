#include "models/model_folder.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include "base/path.h"
#include "base/version.h"
#include "framework/limits.h"
#include "framework/program.h"

namespace oarlock {
namespace {

constexpr const char* kMainFile = "main.pb";
constexpr const char* kStartupFile = "startup.pb";
constexpr const char* kFormatFile = "FORMAT";
constexpr const char* kFormatPrefix = "oarlock-program ";
constexpr int kFormatVersion = 1;
constexpr int64_t kMostFormatBytes = 4096;

StatusOr<std::string> ReadAtMost(Storage& storage, const std::string& path, int64_t most_bytes) {
  const StatusOr<FileInfo> info = storage.Stat(path);
  if (info.ok() && info->bytes > most_bytes) {
    return Mistake(path, " has ", Count(info->bytes, "byte"), "; the most is ",
                   WithCommas(most_bytes));
  }
  StatusOr<std::string> bytes = storage.ReadAll(path);
  if (!bytes.ok()) return Mistake(Message(bytes.status()));
  return bytes;
}

Status CheckFormat(Storage& storage, const std::string& dir) {
  const std::string path = JoinPath(dir, kFormatFile);
  const StatusOr<std::string> text = ReadAtMost(storage, path, kMostFormatBytes);
  OARLOCK_TRY(Annotate(text.status(), Cat(dir, " holds no saved model")));
  absl::string_view line = absl::string_view(*text).substr(0, text->find('\n'));
  int version = 0;
  if (!absl::ConsumePrefix(&line, kFormatPrefix) || !absl::SimpleAtoi(line, &version) ||
      version < 1) {
    return Mistake(path, " should hold '", kFormatPrefix, kFormatVersion, "', not ", Quote(*text));
  }
  if (version == kFormatVersion) return OkStatus();
  return Mistake(path, " names format version ", version, ", but Oarlock ", kVersion,
                 " reads only up to ", kFormatVersion, "; use a later Oarlock");
}

StatusOr<pb::ProgramDesc> ReadProgram(Storage& storage, const std::string& path) {
  OARLOCK_ASSIGN(const std::string bytes, ReadAtMost(storage, path, kMostProgramBytes));
  StatusOr<pb::ProgramDesc> program = ParseProgram(bytes);
  if (!program.ok()) return Mistake(path, ": ", Message(program.status()));
  return program;
}

// Refuses what could not be loaded again.
StatusOr<std::string> Serialize(const pb::ProgramDesc& program, std::string_view role) {
  std::string bytes = program.SerializePartialAsString();
  OARLOCK_TRY(Annotate(ParseProgram(bytes).status(), Cat("cannot save the ", role, " program")));
  return bytes;
}

}  // namespace

Status SaveModel(Storage& storage, const pb::Model& model, const std::string& dir,
                 std::string_view declared_inputs) {
  OARLOCK_ASSIGN(const std::string main, Serialize(model.main(), "main"));
  OARLOCK_ASSIGN(const std::string startup, Serialize(model.startup(), "startup"));
  // A save that is cut short must not leave the halves of two models looking like one.
  OARLOCK_TRY(storage.Remove(JoinPath(dir, kFormatFile)));
  OARLOCK_TRY(storage.Replace(JoinPath(dir, kMainFile), main));
  OARLOCK_TRY(storage.Replace(JoinPath(dir, kStartupFile), startup));
  const std::string inputs = JoinPath(dir, kInputsFile);
  OARLOCK_TRY(declared_inputs.empty() ? storage.Remove(inputs)
                                      : storage.Replace(inputs, declared_inputs));
  return storage.Replace(JoinPath(dir, kFormatFile), Cat(kFormatPrefix, kFormatVersion, "\n"));
}

StatusOr<pb::Model> LoadModel(Storage& storage, const std::string& dir) {
  OARLOCK_TRY(CheckFormat(storage, dir));
  pb::Model model;
  OARLOCK_ASSIGN(*model.mutable_main(), ReadProgram(storage, JoinPath(dir, kMainFile)));
  OARLOCK_ASSIGN(*model.mutable_startup(), ReadProgram(storage, JoinPath(dir, kStartupFile)));
  return model;
}

StatusOr<std::string> LoadDeclaredInputs(Storage& storage, const std::string& dir) {
  const std::string path = JoinPath(dir, kInputsFile);
  if (absl::IsNotFound(storage.Stat(path).status())) return "";
  return ReadAtMost(storage, path, kMostProgramBytes);
}

bool HoldsModel(Storage& storage, const std::string& dir) {
  return storage.IsFile(JoinPath(dir, kFormatFile));
}

}  // namespace oarlock
