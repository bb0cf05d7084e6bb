#include "tests/support/read_back.h"

#include <algorithm>

#include <absl/strings/str_join.h>
#include <google/protobuf/text_format.h>

#include "data/features/row_parser.h"
#include "data/order/index.h"
#include "data/order/shard_reader.h"
#include "data/order/stored_layout.h"
#include "proto/features.h"

namespace oarlock {
namespace {

bool Fits(const SparseValues& values, const pb::SparseColumn& feature, size_t rows) {
  if (values.values.size() != (feature.weighted() ? values.keys.size() : 0)) return false;
  if (values.offsets.empty()) return values.keys.size() == rows;
  return values.offsets.size() == rows + 1 && values.offsets[0] == 0 &&
         std::ranges::is_sorted(values.offsets) && values.offsets.back() == std::ssize(values.keys);
}

bool SizesAgree(const Batch& batch, const pb::DataConfig& data) {
  const size_t rows = batch.rows();
  for (int i = 0; i < data.sparse_size(); ++i) {
    if (!Fits(batch.sparse[i], data.sparse(i), rows)) return false;
  }
  return batch.labels.size() == rows * LabelCount(data) &&
         batch.dense.size() == rows * DenseWidth(data) &&
         (batch.weights.empty() || batch.weights.size() == rows) &&
         std::ranges::is_sorted(batch.bad_rows, {}, &BadRow::good_rows_before) &&
         (batch.bad_rows.empty() || batch.bad_rows.back().good_rows_before <= rows);
}

ReadRow GoodRow(const Batch& batch, size_t i) {
  const auto slice = [&](const std::vector<float>& all) {
    const size_t width = all.size() / batch.rows();
    return std::vector(all.begin() + i * width, all.begin() + (i + 1) * width);
  };
  ReadRow row{batch.origins[i].line, slice(batch.labels), slice(batch.dense)};
  row.weight = slice(batch.weights);
  for (const SparseValues& feature : batch.sparse) {
    const size_t begin = feature.offsets.empty() ? i : feature.offsets[i];
    const size_t end = feature.offsets.empty() ? i + 1 : feature.offsets[i + 1];
    row.keys.emplace_back(feature.keys.begin() + begin, feature.keys.begin() + end);
    if (feature.values.empty()) continue;
    row.values.insert(row.values.end(), feature.values.begin() + begin,
                      feature.values.begin() + end);
  }
  return row;
}

Status AppendRows(const Batch& batch, const pb::DataConfig& data, ReadRows& rows) {
  if (!SizesAgree(batch, data)) return absl::InternalError("a batch's arrays disagree in size");
  size_t good = 0;
  for (const BadRow& bad : batch.bad_rows) {
    while (good < bad.good_rows_before) rows.push_back(GoodRow(batch, good++));
    rows.push_back({.line = bad.origin.line, .reason = bad.reason});
  }
  while (good < batch.rows()) rows.push_back(GoodRow(batch, good++));
  return OkStatus();
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const ReadRow& row) {
  out << "\nline " << row.line << ": " << Escape(row.reason);
  for (const auto* numbers : {&row.labels, &row.dense, &row.values, &row.weight}) {
    out << "[" << absl::StrJoin(*numbers, " ") << "]";
  }
  for (const auto& keys : row.keys) out << "(" << absl::StrJoin(keys, " ") << ")";
  return out;
}

pb::DataConfig DataOf(const std::string& text) {
  pb::DataConfig data;
  OARLOCK_CHECK(google::protobuf::TextFormat::ParseFromString(text, &data));
  return data;
}

StatusOr<Batch> StreamBatch(Storage& storage, const std::string& path, const pb::DataConfig& data,
                            Labels labels) {
  OARLOCK_ASSIGN(const Layout layout, FindLayout(storage, path, data, labels));
  OARLOCK_ASSIGN(const auto records, OpenRecords(storage, path, layout));
  RowParser parser(data, layout);
  Batch batch;
  batch.Clear(data.sparse_size());
  for (;;) {
    OARLOCK_ASSIGN(const std::optional<Record> record, records->Next());
    if (!record) return batch;
    parser.Append(*record, 0, batch);
  }
}

StatusOr<ReadRows> StreamRows(Storage& storage, const std::string& path, const pb::DataConfig& data,
                              Labels labels) {
  OARLOCK_ASSIGN(const Batch batch, StreamBatch(storage, path, data, labels));
  ReadRows rows;
  OARLOCK_TRY(AppendRows(batch, data, rows));
  return rows;
}

StatusOr<ReadRows> IndexAndReadRows(Storage& storage, const std::string& path,
                                    const pb::DataConfig& data) {
  OARLOCK_ASSIGN(const pb::FileIndex index,
                 IndexFile(storage, path, data, {.spool_dir = path + "-spool", .spool_name = "0"}));
  OARLOCK_ASSIGN(const Layout layout, LoadLayout(index.layout()));
  ShardReader reader(&storage);
  RowParser parser(data, layout);
  Batch batch;
  ReadRows rows;
  for (const pb::Shard& shard : index.shards()) {
    if (shard.first_row() != std::ssize(rows)) return absl::InternalError("shards leave a gap");
    OARLOCK_TRY(reader.Read(path, shard, layout));
    batch.Clear(data.sparse_size());
    parser.Append(reader.records(), 0, batch);
    OARLOCK_TRY(AppendRows(batch, data, rows));
  }
  if (index.file().rows() != std::ssize(rows)) return absl::InternalError("the row count is wrong");
  return rows;
}

}  // namespace oarlock
