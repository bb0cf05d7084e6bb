#include "checkpoint/side_parts.h"

#include <utility>

#include "data/features/side_file.h"

namespace oarlock {
namespace {

std::string PathOf(const std::string& checkpoint_dir, const std::string& part) {
  return Cat(checkpoint_dir, "/parts/", part);
}

StatusOr<std::string> PartFor(Storage& storage, const CheckpointStore& store,
                              const pb::Manifest& manifest, const pb::Join& join) {
  Status damage;
  for (const std::string& part : manifest.side_parts()) {
    if (!part.ends_with(join.digest())) continue;
    damage = SideTable::Read(storage, PathOf(store.dir(), part), join).status();
    if (damage.ok()) return part;
    if (!absl::IsDataLoss(damage)) return damage;
  }
  const StatusOr<BuiltSideTable> built = BuildSideTable(storage, manifest.job().data(), join);
  if (!built.ok() || built->table->digest() != join.digest()) {
    OARLOCK_TRY(IsTransient(built.status()) ? built.status() : damage);
    OARLOCK_TRY(built.status());
    return Mistake(join.file(), " has changed while the job started; run it again");
  }
  std::string part = store.PartName(/*view=*/0, /*step=*/0, "side-" + join.digest());
  OARLOCK_TRY(storage.Replace(PathOf(store.dir(), part), built->table->bytes()));
  return part;
}

}  // namespace

std::vector<std::string> SidePartPaths(const std::string& checkpoint_dir,
                                       const pb::Manifest& manifest) {
  std::vector<std::string> paths;
  for (const std::string& part : manifest.side_parts())
    paths.push_back(PathOf(checkpoint_dir, part));
  return paths;
}

Status StoreSideParts(Storage& storage, const CheckpointStore& store, pb::Manifest& manifest) {
  google::protobuf::RepeatedPtrField<std::string> parts;
  for (const pb::Join& join : manifest.job().data().join()) {
    OARLOCK_ASSIGN(*parts.Add(), PartFor(storage, store, manifest, join));
  }
  *manifest.mutable_side_parts() = std::move(parts);
  return OkStatus();
}

}  // namespace oarlock
