// The part of embeddings.h that starts from ids.
#include <absl/container/flat_hash_map.h>

#include "checkpoint/sorted_rows.h"
#include "data/features/key_encoder.h"
#include "data/formats/columns.h"
#include "data/formats/format_table.h"
#include "data/results/cell_escape.h"
#include "inference/embeddings.h"
#include "inference/export.h"
#include "inference/feature_rows.h"
#include "inference/trained_model.h"
#include "proto/features.h"

namespace oarlock {
namespace {

// A blank line is the id of the empty cell.
StatusOr<Names> ReadLines(Storage& storage, const std::string& path) {
  constexpr size_t kBlockBytes = size_t{1} << 20;
  OARLOCK_ASSIGN(Input input, Input::Open(storage, path));
  OARLOCK_ASSIGN(const DataFormat* binary, BinaryFormat(input, path));
  if (binary != nullptr)
    return Mistake(path, " is ", binary->traits().name, ", and not text with one id a line");
  std::string text;
  for (size_t count = kBlockBytes; count == kBlockBytes;) {
    const size_t before = text.size();
    text.resize(before + kBlockBytes);
    OARLOCK_ASSIGN(count, input.Read(std::span(text).subspan(before)));
    text.resize(before + count);
  }
  Names lines;
  for (size_t begin = text.starts_with("\xEF\xBB\xBF") ? 3 : 0; begin < text.size();) {
    const size_t end = std::min(text.find('\n', begin), text.size());
    std::string& line = lines.emplace_back(text, begin, end - begin);
    if (line.ends_with('\r')) line.pop_back();
    if (std::optional<std::string> id = UnescapeCell(line)) line = *std::move(id);
    begin = end + 1;
  }
  return lines;
}

StatusOr<std::vector<uint64_t>> KeysOf(const pb::DataConfig& data, const pb::SparseColumn& feature,
                                       const Names& ids, const std::string& path) {
  if (!feature.cross().empty())
    return Mistake(Quote(feature.name()), " is a cross, whose rows have no ids");
  KeyEncoder encoder(data, {.decimal = DecimalOf(data), .date_order = DateOrderOf(data)});
  // An id is one value, and has no weight.
  pb::SparseColumn single;
  single.set_name(feature.name());
  single.set_raw(feature.raw());
  single.set_as_text(feature.as_text());
  const uint64_t seed = FeatureSeed(KeySpaceOf(feature));
  SparseValues values;
  for (const std::string_view id : ids) {
    const size_t line = values.keys.size() + 1;
    if (const std::string reason = encoder.Append(single, seed, {&id, 1}, values); !reason.empty())
      return Mistake(path, ":", line, ": ", reason);
  }
  return std::move(values.keys);
}

StatusOr<Embeddings> FromExport(Storage& storage, const EmbeddingSource& source, const Names& ids,
                                const std::string& path) {
  OARLOCK_ASSIGN(const StoredModel model, OpenExport(storage, source.dir));
  const pb::DataConfig& data = model.origin->recipe();
  OARLOCK_ASSIGN(
      const FeatureRows rows,
      FindFeatureRows(data, model.program, /*is_own_program=*/false, source.feature, source.table));
  OARLOCK_ASSIGN(const std::vector<uint64_t> keys, KeysOf(data, rows.feature, ids, path));
  const auto stored = model.tables.find(rows.table.name);
  if (stored == model.tables.end() || stored->second->width() != rows.table.width) {
    return Error(StatusCode::kDataLoss, "the model has no rows that fit variable ",
                 Quote(rows.table.name));
  }
  const RowSource& table = *stored->second;
  Embeddings found{.dim = rows.dim};
  found.vectors.reserve(keys.size() * rows.dim);
  std::vector<float> row(table.width());
  for (const uint64_t key : keys) {
    uint8_t has_row = 0;
    OARLOCK_TRY(table.Read({&key, 1}, row.data(), &has_row));
    found.vectors.insert(found.vectors.end(), row.data(), row.data() + rows.dim);
    if (has_row == 0) ++found.unseen_ids;
  }
  return found;
}

StatusOr<Embeddings> FromCheckpoint(Storage& storage, const std::string& dir,
                                    const pb::Manifest& manifest, const EmbeddingSource& source,
                                    const Names& ids, const std::string& path) {
  OARLOCK_ASSIGN(SortedRows stored, SortedRows::Open(storage, dir, manifest));
  const pb::Job& job = manifest.job();
  OARLOCK_ASSIGN(const FeatureRows rows,
                 FindFeatureRows(job.data(), manifest.model().main(), job.model().has_program(),
                                 source.feature, source.table));
  OARLOCK_ASSIGN(const std::vector<uint64_t> keys, KeysOf(job.data(), rows.feature, ids, path));
  absl::flat_hash_map<uint64_t, std::vector<size_t>> places;
  for (size_t i = 0; i < keys.size(); ++i) places[keys[i]].push_back(i);
  Embeddings found{.dim = rows.dim, .unseen_ids = std::ssize(keys)};
  found.vectors.resize(keys.size() * rows.dim);
  const auto take = [&](uint64_t key, const float* weights) {
    const auto wanted = places.find(key);
    if (wanted == places.end()) return OkStatus();
    for (const size_t i : wanted->second)
      std::copy_n(weights, rows.dim, &found.vectors[i * rows.dim]);
    found.unseen_ids -= std::ssize(wanted->second);
    return OkStatus();
  };
  OARLOCK_TRY(stored.ForEach(rows.table.name, ExportOptions().buffer_bytes, take));
  return found;
}

}  // namespace

StatusOr<Embeddings> LookUpEmbeddings(Storage& storage, const EmbeddingSource& source,
                                      const std::string& ids_file) {
  OARLOCK_ASSIGN(Names ids, ReadLines(storage, ids_file));
  Embeddings found;
  if (HoldsExport(storage, source.dir)) {
    OARLOCK_ASSIGN(found, FromExport(storage, source, ids, ids_file));
  } else {
    const auto read = [&](const std::string& dir, const pb::Manifest& manifest) -> Status {
      OARLOCK_ASSIGN(found, FromCheckpoint(storage, dir, manifest, source, ids, ids_file));
      return OkStatus();
    };
    OARLOCK_TRY(WithLatestCheckpoint(storage, source.dir, read));
  }
  found.ids = std::move(ids);
  return found;
}

}  // namespace oarlock
