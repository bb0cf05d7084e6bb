// The commands on models for serving, as commands.h describes them.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace oarlock {

struct StoredModel;

struct ExportCommandOptions {
  std::string dir;
  std::string out;
  std::string format = "native";
  std::string quantize;
  std::vector<std::string> joins;  // Each is NAME=FILE.
  bool overwrite = false;
};
StatusOr<int> ExportCommand(const ExportCommandOptions& options);

struct PassesOptions {
  std::string model;
  std::vector<std::string> skipped;
  std::string dump_folder;
};
StatusOr<int> PassesCommand(const PassesOptions& options);

struct EmbeddingsOptions {
  std::string dir;
  std::string feature;
  std::string table;
  std::string ids_file;
  std::string out;
};
StatusOr<int> EmbeddingsCommand(const EmbeddingsOptions& options);

// For `inspect`.
Status PrintExport(const StoredModel& model);

}  // namespace oarlock
