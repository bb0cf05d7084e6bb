// The folder that model.program names. docs/reference/programs.md describes it.
#pragma once

#include <string>

#include "base/storage.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

inline constexpr const char* kInputsFile = "inputs.json";

// Writes main.pb, startup.pb, `declared_inputs` as kInputsFile unless it is empty and, last, a file
// that gives the format's version. Makes the folder.
Status SaveModel(Storage& storage, const pb::Model& model, const std::string& dir,
                 std::string_view declared_inputs = "");

// Both programs have passed ParseProgram, so their ops are not checked yet. Every error is a
// Mistake that names the file.
StatusOr<pb::Model> LoadModel(Storage& storage, const std::string& dir);

// The text of kInputsFile; empty if the folder has none.
StatusOr<std::string> LoadDeclaredInputs(Storage& storage, const std::string& dir);

bool HoldsModel(Storage& storage, const std::string& dir);

}  // namespace oarlock
