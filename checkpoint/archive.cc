#include "checkpoint/archive.h"

#include <algorithm>

#include "base/sealed.h"

namespace oarlock {
namespace {

constexpr Format kArchiveFormat = {"OARLARCH", 1};

template <typename List>
void MoveOlder(List& from, List& to) {
  const int older = std::max(from.size() - Archive::kKeptEntries, 0);
  for (int i = 0; i < older; ++i) *to.Add() = std::move(from[i]);
  from.DeleteSubrange(0, older);
}

}  // namespace

Archive Archive::Absorb(pb::Manifest& manifest) const {
  const int entries = manifest.job().data().train_size();
  if (std::max({entries, manifest.data_partitions_size(), manifest.recoveries_size(),
                manifest.interventions_size()}) <= kMostEntries) {
    return *this;
  }
  auto grown = std::make_shared<pb::Manifest>(lists());
  MoveOlder(*manifest.mutable_data_partitions(), *grown->mutable_data_partitions());
  MoveOlder(*manifest.mutable_recoveries(), *grown->mutable_recoveries());
  MoveOlder(*manifest.mutable_interventions(), *grown->mutable_interventions());
  if (entries > kMostEntries) {
    auto& train = *manifest.mutable_job()->mutable_data()->mutable_train();
    *grown->mutable_job()->mutable_data()->mutable_train() = train;
    train.DeleteSubrange(1, entries - 2);
  }
  Archive archive;
  archive.lists_ = std::move(grown);
  return archive;
}

pb::Manifest Archive::Restore(const pb::Manifest& manifest) const {
  pb::Manifest whole = lists();
  whole.MergeFrom(manifest);  // This appends to the lists.
  if (lists().has_job())
    *whole.mutable_job()->mutable_data()->mutable_train() = lists().job().data().train();
  whole.clear_archive_parts();
  return whole;
}

Status Archive::Write(Storage& storage, const std::string& path) const {
  OARLOCK_ASSIGN(const auto file, storage.Write(path, 0));
  OARLOCK_TRY(file->Append(kArchiveFormat.Seal(lists().SerializeAsString())));
  return file->Sync();
}

StatusOr<Archive> Archive::Read(Storage& storage, const std::string& path) {
  const std::string subject = "its archive " + path;
  const StatusOr<std::string> bytes = storage.ReadAll(path);
  if (absl::IsNotFound(bytes.status())) return Error(StatusCode::kDataLoss, subject, " is missing");
  OARLOCK_TRY(bytes.status());
  const StatusOr<std::string_view> payload = kArchiveFormat.Unseal(*bytes);
  OARLOCK_TRY(Annotate(payload.status(), subject));
  auto lists = std::make_shared<pb::Manifest>();
  if (!lists->ParseFromArray(payload->data(), static_cast<int>(payload->size())))
    return Error(StatusCode::kDataLoss, subject, " does not parse");
  Archive archive;
  archive.lists_ = std::move(lists);
  return archive;
}

}  // namespace oarlock
