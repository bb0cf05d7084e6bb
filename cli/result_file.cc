#include "cli/result_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <random>
#include <set>

#include "base/any_storage.h"
#include "base/descriptor.h"
#include "base/object_store.h"
#include "cli/output.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

// It holds the start back, so that a small input that is refused at its end prints nothing.
class StandardOutput final : public FileWriter {
 public:
  Status Append(std::string_view bytes) override {
    constexpr size_t kHeldBytes = size_t{1} << 20;
    if (!is_holding_) return Print(bytes);
    held_ += bytes;
    return held_.size() < kHeldBytes ? OkStatus() : Sync();
  }

  Status Sync() override {
    is_holding_ = false;
    return Print(std::exchange(held_, {}));
  }

 private:
  bool is_holding_ = true;
  std::string held_;
};

// It is written under a hidden name, which readers of a folder pass over, until Sync.
class WholeFile final : public FileWriter {
 public:
  static StatusOr<std::unique_ptr<FileWriter>> Create(const std::string& path) {
    std::error_code error;
    const fs::path target = fs::weakly_canonical(fs::absolute(path), error);
    if (error) return Mistake("cannot write ", path, ": ", error.message());
    std::random_device entropy;
    const std::string aside =
        target.parent_path() / Cat(".", target.filename().string(), ".partial-", entropy());
    StatusOr<std::unique_ptr<FileWriter>> file = LocalStorage().Write(aside, 0);
    if (!file.ok()) return Mistake("cannot write ", path, ": ", Message(file.status()));
    // An earlier result may have been made private.
    if (struct stat earlier{}; stat(target.c_str(), &earlier) == 0)
      chmod(aside.c_str(), earlier.st_mode & 0777);
    return std::make_unique<WholeFile>(*std::move(file), aside, target);
  }

  WholeFile(std::unique_ptr<FileWriter> file, std::string aside, fs::path target)
      : file_(std::move(file)), aside_(std::move(aside)), target_(std::move(target)) {}
  ~WholeFile() override { unlink(aside_.c_str()); }

  Status Append(std::string_view bytes) override { return file_->Append(bytes); }

  Status Sync() override {
    OARLOCK_TRY(file_->Sync());
    if (rename(aside_.c_str(), target_.c_str()) != 0)
      return SystemError("create", target_.string());
    const std::string folder = target_.parent_path();
    const Descriptor fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    return fd.valid() && fsync(fd.get()) == 0 ? OkStatus() : SystemError("sync", folder);
  }

 private:
  std::unique_ptr<FileWriter> file_;
  std::string aside_;
  fs::path target_;
};

StatusOr<std::unique_ptr<FileWriter>> OpenFile(const std::string& path) {
  if (path.empty()) return std::make_unique<StandardOutput>();
  if (!IsRemote(path)) return WholeFile::Create(path);
  OARLOCK_ASSIGN(ObjectStore* const store, ObjectStoreOf(path));
  return store->Overwrite(path);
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
  std::error_code error;
  if (path.ends_with('/') || (fs::exists(path, error) && !fs::is_regular_file(path, error)))
    return Mistake("--out ", path, " is not a regular file");
  for (const std::string& input : inputs) {
    if (IsRemote(path) ? FullPath(path) == FullPath(input) : fs::equivalent(path, input, error))
      return Mistake("--out ", path, " is also an input");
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
