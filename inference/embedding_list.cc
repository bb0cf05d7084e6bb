// The part of embeddings.h that starts from a checkpoint's rows.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "checkpoint/ids.h"
#include "checkpoint/sorted_rows.h"
#include "data/features/keys.h"
#include "inference/embeddings.h"
#include "inference/export.h"
#include "inference/feature_rows.h"
#include "inference/trained_model.h"
#include "proto/features.h"
#include "table/row_record.h"

namespace oarlock {
namespace {

using Keys = absl::flat_hash_set<uint64_t>;

struct Checkpoint {
  Storage& storage;
  const std::string& dir;
  const pb::Manifest& manifest;

  const pb::DataConfig& data() const { return manifest.job().data(); }
};

struct Named {
  std::string id;
  uint64_t key;
};

uint64_t EmptyKey(const pb::SparseColumn& feature) {
  return KeyOf(FeatureSeed(KeySpaceOf(feature)), "");
}

Status CheckIdsAreKnown(const pb::DataConfig& data, const pb::SparseColumn& feature) {
  const pb::SparseColumn& owner = OwnerOfRows(data, feature);
  if (!feature.cross().empty() || !owner.cross().empty())
    return Mistake(Quote(owner.cross().empty() ? feature.name() : owner.name()),
                   " is a cross, whose rows have no ids");
  if (feature.raw() || IsBucketed(feature) || IsBucketed(owner) || KeepsIds(data, feature))
    return OkStatus();
  return Mistake("the ids of ", Quote(feature.name()),
                 " were not stored; give them with --ids, or ", "train with `keep_ids: true` on ",
                 Quote(owner.name()));
}

// Of the rows that one of `makers` made.
StatusOr<Keys> ReadKeys(StoredRows& stored, const std::string& table,
                        const std::vector<pb::SparseColumn>& makers) {
  absl::flat_hash_set<uint32_t> features;
  for (const pb::SparseColumn& maker : makers) features.insert(FeatureId(KeySpaceOf(maker)));
  Keys keys;
  OARLOCK_TRY(stored.ForEach(table, [&](const char* record) {
    if (features.contains(RowRecord::Feature(record))) keys.insert(RowRecord::Key(record));
    return OkStatus();
  }));
  return keys;
}

// These two give the ids in their order, and leave in `keys` those that have none.

std::vector<Named> NameRawKeys(const pb::SparseColumn& feature,
                               const std::vector<pb::SparseColumn>& makers, Keys& keys) {
  std::vector<Named> named;
  if (keys.contains(EmptyKey(feature))) named.push_back({"", EmptyKey(feature)});
  for (const pb::SparseColumn& maker : makers) keys.erase(EmptyKey(maker));
  std::vector<uint64_t> sorted(keys.begin(), keys.end());
  std::ranges::sort(sorted);
  for (const uint64_t key : sorted) named.push_back({Cat(key), key});
  keys.clear();
  return named;
}

StatusOr<std::vector<Named>> NameHashedKeys(const Checkpoint& checkpoint,
                                            const pb::SparseColumn& feature, Keys& keys) {
  const std::string& space = KeySpaceOf(feature);
  std::vector<Named> named;
  const auto offer = [&](const std::string& id, uint64_t key) {
    if (keys.erase(key) > 0) named.push_back({id, key});
  };
  offer("", EmptyKey(feature));
  for (const pb::SparseColumn& other : checkpoint.data().sparse()) {
    if (KeySpaceOf(other) != space || !IsBucketed(other)) continue;
    for (int bucket = 0; bucket <= other.boundaries_size(); ++bucket)
      offer(Cat(bucket), KeyOf(FeatureSeed(space), Cat(bucket)));
  }
  const size_t buckets = named.size();
  if (KeepsIds(checkpoint.data(), feature)) {
    const uint32_t own = FeatureId(space);
    const auto take = [&](const pb::Ids& ids) {
      for (int i = 0; i < ids.keys_size(); ++i) {
        if (ids.features(i) == own) offer(ids.texts(i), ids.keys(i));
      }
    };
    OARLOCK_TRY(ReadIds(checkpoint.storage, checkpoint.dir, checkpoint.manifest, take));
  }
  if (named.size() > buckets) std::ranges::sort(named, {}, &Named::id);
  return named;
}

StatusOr<Embeddings> List(const Checkpoint& checkpoint, const EmbeddingSource& source) {
  const pb::Manifest& manifest = checkpoint.manifest;
  OARLOCK_ASSIGN(SortedRows stored, SortedRows::Open(checkpoint.storage, checkpoint.dir, manifest));
  OARLOCK_ASSIGN(const FeatureRows rows, FindFeatureRows(checkpoint.data(), manifest.model().main(),
                                                         manifest.job().model().has_program(),
                                                         source.feature, source.table));
  const pb::SparseColumn& feature = rows.feature;
  OARLOCK_TRY(CheckIdsAreKnown(checkpoint.data(), feature));
  Embeddings found{.dim = rows.dim};
  std::vector<pb::SparseColumn> makers = {feature};
  for (const pb::SparseColumn& other : rows.neighbours) {
    if (!feature.raw() || !other.raw() || KeySpaceOf(other) == KeySpaceOf(feature)) continue;
    makers.push_back(other);
    found.raw_neighbours.push_back(other.name());
  }
  OARLOCK_ASSIGN(Keys keys, ReadKeys(stored.stored(), rows.table.name, makers));
  OARLOCK_ASSIGN(std::vector<Named> named, feature.raw()
                                               ? NameRawKeys(feature, makers, keys)
                                               : NameHashedKeys(checkpoint, feature, keys));
  found.rows_without_id = std::ssize(std::exchange(keys, Keys()));

  absl::flat_hash_map<uint64_t, size_t> places;
  for (Named& each : std::exchange(named, {})) {
    places.emplace(each.key, found.ids.size());
    found.ids.push_back(std::move(each.id));
  }
  found.vectors.resize(found.ids.size() * rows.dim);
  const auto take = [&](uint64_t key, const float* weights) {
    if (const auto place = places.find(key); place != places.end())
      std::copy_n(weights, rows.dim, &found.vectors[place->second * rows.dim]);
    return OkStatus();
  };
  OARLOCK_TRY(stored.ForEach(rows.table.name, ExportOptions().buffer_bytes, take));
  return found;
}

}  // namespace

StatusOr<Embeddings> ListEmbeddings(Storage& storage, const EmbeddingSource& source) {
  if (HoldsExport(storage, source.dir)) {
    return Mistake(source.dir,
                   " is an export, which holds no ids; give --ids, or the job's folder");
  }
  Embeddings found;
  OARLOCK_TRY(WithLatestCheckpoint(
      storage, source.dir, [&](const std::string& dir, const pb::Manifest& manifest) -> Status {
        OARLOCK_ASSIGN(found, List({storage, dir, manifest}, source));
        return OkStatus();
      }));
  return found;
}

}  // namespace oarlock
