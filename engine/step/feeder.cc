#include "engine/step/feeder.h"

namespace oarlock {

Status HostFeeder::Stage(const PackedBatch& batch, Range rows) {
  batch_ = &batch;
  rows_ = rows;
  return OkStatus();
}

Status HostFeeder::Feed(std::span<const FeedSource> sources, Executor& executor) {
  for (size_t i = 0; i < sources.size(); ++i) executor.feed(i) = View(sources[i], *batch_, rows_);
  return OkStatus();
}

Tensor HostFeeder::View(FeedSource source, const PackedBatch& batch, Range rows) {
  const auto count = static_cast<int64_t>(rows.size());
  const auto rows_of = [&](std::span<const float> matrix) {
    const size_t columns = matrix.size() / batch.rows();
    return Tensor::View(matrix.data() + rows.begin * columns,
                        {count, static_cast<int64_t>(columns)});
  };
  switch (source.kind) {
    case FeedSource::Kind::kLabel:
      return rows_of(batch.labels);
    case FeedSource::Kind::kDense:
      return rows_of(batch.dense);
    case FeedSource::Kind::kWeight:
      if (!batch.weights.empty()) return rows_of(batch.weights);
      ones_.resize(rows.size(), 1);
      return Tensor::View(ones_.data(), {count, 1});
    case FeedSource::Kind::kRowSeeds:
      // Rows that are only scored have none.
      if (batch.row_seeds.empty()) return {.type = DataType::kInt64, .shape = {0}};
      return Tensor::View(reinterpret_cast<const int64_t*>(&batch.row_seeds[rows.begin]), {count});
    case FeedSource::Kind::kRowCount:
      row_count_ = static_cast<float>(count);
      return Tensor::View(&row_count_, {1});
    case FeedSource::Kind::kSparse:
    case FeedSource::Kind::kValues:
      break;
  }
  offsets_.resize(batch.sparse.size());
  const PackedBatch::Sparse& values = batch.sparse[source.feature];
  Tensor ids = Ids(values, rows, offsets_[source.feature]);
  if (source.kind == FeedSource::Kind::kSparse) return ids;
  const auto first = static_cast<const uint64_t*>(ids.data) - values.keys.data();
  Tensor numbers = Tensor::View(values.values.data() + first, {ids.shape[0], 1});
  numbers.lod = ids.lod;
  return numbers;
}

Tensor HostFeeder::Ids(const PackedBatch::Sparse& values, Range rows,
                       std::vector<int64_t>& own_offsets) {
  while (counting_.size() <= rows.size()) counting_.push_back(std::ssize(counting_));
  const int64_t* offsets = counting_.data();
  auto first = static_cast<int64_t>(rows.begin);
  if (!values.offsets.empty() && rows.begin == 0) {
    offsets = values.offsets.data();
  } else if (!values.offsets.empty()) {
    first = values.offsets[rows.begin];
    own_offsets.resize(rows.size() + 1);
    for (size_t i = 0; i <= rows.size(); ++i)
      own_offsets[i] = values.offsets[rows.begin + i] - first;
    offsets = own_offsets.data();
  }
  Tensor ids = Tensor::View(reinterpret_cast<const int64_t*>(values.keys.data()) + first,
                            {offsets[rows.size()]});
  ids.lod = {{offsets, static_cast<int64_t>(rows.size())}};
  return ids;
}

}  // namespace oarlock
