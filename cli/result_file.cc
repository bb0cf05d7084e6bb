#include "cli/result_file.h"

#include <set>

#include "base/any_storage.h"
#include "cli/output.h"

namespace oarlock {
namespace {

// It keeps the start back, so that a small input that is refused at its end prints nothing.
class StandardOutput final : public FileWriter {
 public:
  Status Append(std::string_view bytes) override {
    constexpr size_t kFirstBytes = size_t{1} << 20;
    if (!is_buffering_) return Print(bytes);
    buffer_ += bytes;
    return buffer_.size() < kFirstBytes ? OkStatus() : Sync();
  }

  Status Sync() override {
    is_buffering_ = false;
    return Print(std::exchange(buffer_, {}));
  }

 private:
  bool is_buffering_ = true;
  std::string buffer_;
};

StatusOr<std::unique_ptr<FileWriter>> OpenFile(const std::string& path) {
  if (path.empty()) return std::make_unique<StandardOutput>();
  return AnyStorage().Overwrite(path);
}

// Where there is no file, it is as if there were an empty one.
StatusOr<Occupant> OccupantOfOut(const std::string& path, const ResultColumns& columns,
                                 bool has_header, const ModelColumns& model) {
  if (path.empty()) return Occupant::kEmptyResult;
  AnyStorage storage;
  const StatusOr<Occupant> occupant = OccupantOf(storage, path, columns, has_header, model);
  if (absl::IsNotFound(occupant.status())) return Occupant::kEmptyResult;
  if (!occupant.ok()) return UnreadableFile(Annotate(occupant.status(), "--out"));
  return *occupant;
}

Status CheckMayReplace(const std::string& path, const ResultColumns& columns, bool has_header,
                       const ModelColumns& model) {
  OARLOCK_ASSIGN(const Occupant occupant, OccupantOfOut(path, columns, has_header, model));
  if (occupant == Occupant::kModelData) {
    return Mistake("--out ", path, " has label or feature columns of the model that --keep does ",
                   "not name, so it may be training data; give another --out, or remove the file ",
                   "first");
  }
  if (occupant != Occupant::kOther) return OkStatus();
  return Mistake("--out ", path, " exists, and is no earlier result with such columns; give ",
                 "another --out, or remove the file first");
}

Status CheckNamesDiffer(const ResultColumns& columns, bool is_parquet) {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const ResultColumn& column : columns) names.push_back(column.name);
  if (!is_parquet) names = TsvNames(columns);
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) return Mistake("two columns would be named ", Quote(name));
  }
  return OkStatus();
}

}  // namespace

Status CheckResultPath(const std::string& path, const std::vector<std::string>& inputs) {
  if (path.empty()) return OkStatus();
  if (path.ends_with(".gz") || path.ends_with(".zst")) {
    return Mistake("--out ", path, " would not be compressed; write .parquet, or leave --out out ",
                   "and compress standard output");
  }
  AnyStorage storage;
  // Only a mounted path can be a folder, a pipe or a device that stands in a file's way.
  if (path.ends_with('/') ||
      (storage.TraitsOf(path).is_mounted && absl::IsInvalidArgument(storage.Stat(path).status())))
    return Mistake("--out ", path, " is not a regular file");
  for (const std::string& input : inputs) {
    if (storage.AreSame(path, input)) return Mistake("--out ", path, " is also an input");
  }
  return OkStatus();
}

StatusOr<std::unique_ptr<ResultWriter>> OpenResults(const std::string& path, ResultColumns columns,
                                                    bool has_header, const ModelColumns& model) {
  OARLOCK_TRY(CheckNamesDiffer(columns, IsParquetName(path)));
  OARLOCK_TRY(CheckMayReplace(path, columns, has_header, model));
  OARLOCK_ASSIGN(std::unique_ptr<FileWriter> file, OpenFile(path));
  if (IsParquetName(path)) return WriteParquet(std::move(file), columns);
  return WriteTsv(std::move(file), std::move(columns), has_header);
}

Status CheckLosesNoRows(const std::string& path, const ResultColumns& columns, bool has_header) {
  OARLOCK_ASSIGN(const Occupant occupant, OccupantOfOut(path, columns, has_header, {}));
  if (occupant == Occupant::kEmptyResult) return OkStatus();
  return Mistake("the input has no rows, and --out ", path, " holds an earlier result that has ",
                 "some. Check the input; to write an empty result, remove that file first");
}

}  // namespace oarlock
