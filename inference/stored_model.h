// A model as it was stored, by Oarlock or by Paddle, before any pass.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/storage.h"
#include "framework/analysis.h"
#include "proto/export.pb.h"
#include "table/row_source.h"

namespace oarlock {

struct SideTables;

// Give one of `path`, `program_file` and `program_bytes`. The buffers are copied. A path may be
// an s3:// address.
struct ModelSource {
  // An export, a job's folder, or Paddle's inference model: its folder, its program file, or the
  // prefix that its .pdmodel and .pdiparams share.
  std::string path;

  std::string program_file;
  std::string parameters_file;  // A combined file, or a folder with one file for each variable.

  std::optional<std::string_view> program_bytes;
  std::optional<std::string_view> parameter_bytes;  // A combined file.

  // Of a job's folder, all of the forward program, and not only what the prediction depends on.
  bool whole_program = false;
};

// It shares the weights and tables with its copies, and any thread may read them.
struct StoredModel {
  // With feed and fetch ops. Its tables are parameters of shape [-1, width].
  pb::ProgramDesc program;
  Weights weights;  // All persistable variables but the tables.
  std::map<std::string, std::shared_ptr<const RowSource>> tables;
  // For a model that a job trained. That of a job's folder lists no files, and its id is empty.
  std::optional<pb::Export> origin;
  std::shared_ptr<const SideTables> side_tables;  // With an origin, those of its recipe.
};

// With `scope`, the parameters that the source has are put there, in the place of others of their
// names, and those that it lacks are taken from there. An error leaves the scope as it was.
StatusOr<StoredModel> OpenModel(const ModelSource& source, Weights* scope = nullptr);
// The same, for paths in `storage`, which the model does not need once it is open.
StatusOr<StoredModel> OpenModel(Storage& storage, const ModelSource& source,
                                Weights* scope = nullptr);

}  // namespace oarlock
