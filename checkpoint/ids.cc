#include "checkpoint/ids.h"

#include "base/sealed.h"

namespace oarlock {
namespace {

constexpr Format kIdsFormat = {"OARLTEXT", 1};

}  // namespace

Status WriteIdPart(Storage& storage, const std::string& checkpoint_dir, const std::string& name,
                   const pb::Ids& ids) {
  OARLOCK_ASSIGN(const auto file, storage.Write(Cat(checkpoint_dir, "/parts/", name), 0));
  OARLOCK_TRY(file->Append(kIdsFormat.Seal(ids.SerializeAsString())));
  return file->Sync();
}

StatusOr<pb::Ids> ReadIdPart(Storage& storage, const std::string& checkpoint_dir,
                             const std::string& name) {
  const std::string path = Cat(checkpoint_dir, "/parts/", name);
  const std::string subject = "the list of ids " + path;
  const StatusOr<std::string> bytes = storage.ReadAll(path);
  if (absl::IsNotFound(bytes.status())) return Error(StatusCode::kDataLoss, subject, " is missing");
  OARLOCK_TRY(bytes.status());
  const StatusOr<std::string_view> payload = kIdsFormat.Unseal(*bytes);
  OARLOCK_TRY(Annotate(payload.status(), subject));
  pb::Ids ids;
  if (ids.ParseFromArray(payload->data(), static_cast<int>(payload->size())) && IsWellFormed(ids))
    return ids;
  return Error(StatusCode::kDataLoss, subject, " does not parse");
}

Status ReadIds(Storage& storage, const std::string& checkpoint_dir, const pb::Manifest& manifest,
               absl::FunctionRef<void(const pb::Ids&)> take) {
  for (const std::string& name : manifest.id_parts()) {
    OARLOCK_ASSIGN(const pb::Ids ids, ReadIdPart(storage, checkpoint_dir, name));
    take(ids);
  }
  return OkStatus();
}

}  // namespace oarlock
