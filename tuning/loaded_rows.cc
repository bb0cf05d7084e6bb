#include "tuning/loaded_rows.h"

#include <deque>
#include <optional>

#include "data/features/row_parser.h"
#include "data/order/holdout.h"
#include "data/order/row_clock.h"
#include "data/order/shard_prefetcher.h"

namespace oarlock {
namespace {

constexpr double kMostBytes = 256 << 20;

// A key also counts for its offset and its value.
double BytesOf(const LoadedRows& rows) {
  constexpr size_t kKeyBytes = 24;
  size_t bytes = sizeof(float) * (rows.batch.dense.size() + rows.batch.labels.size()) +
                 sizeof(double) * rows.numbers.size();
  for (const SparseValues& feature : rows.batch.sparse) bytes += kKeyBytes * feature.keys.size();
  return static_cast<double>(bytes);
}

// Reads a task's shards in order. From a slow store, it asks for several at once.
class Shards {
 public:
  Shards(Storage* storage, const pb::StudyTask& task)
      : storage_(storage), task_(task), reader_(storage) {
    for (int file = 0; file < task.files_size(); ++file) {
      for (const pb::Shard& shard : task.files(file).shards()) all_.emplace_back(file, &shard);
    }
    for (size_t i = 0; i < kAtOnce; ++i) prefetchers_.emplace_back(storage);
  }

  size_t size() const { return all_.size(); }
  int file(size_t i) const { return all_[i].first; }
  const pb::Shard& shard(size_t i) const { return *all_[i].second; }

  // The records last until the next call.
  StatusOr<const std::vector<Record>*> Read(size_t i, const Layout& layout) {
    const std::string& path = task_.files(file(i)).file().path();
    if (!IsSlowShard(*storage_, path, shard(i))) {
      OARLOCK_TRY(reader_.Read(path, shard(i), layout));
      return &reader_.records();
    }
    for (size_t next = i; next < std::min(i + kAtOnce, size()); ++next) {
      pb::Piece piece;
      piece.set_file(file(next));
      piece.set_path(task_.files(file(next)).file().path());
      *piece.mutable_layout() = task_.files(file(next)).layout();
      *piece.mutable_shard() = shard(next);
      prefetchers_[next % kAtOnce].Start(piece);
    }
    OARLOCK_ASSIGN(const ShardReader* reader, prefetchers_[i % kAtOnce].Take());
    return &reader->records();
  }

 private:
  static constexpr size_t kAtOnce = 16;

  Storage* storage_;
  const pb::StudyTask& task_;
  std::vector<std::pair<int, const pb::Shard*>> all_;
  ShardReader reader_;
  std::deque<ShardPrefetcher> prefetchers_;
};

// Returns the share of the shards that it has read before the memory ran out, or 1.
StatusOr<double> TryLoading(const StudyEnv& env, const pb::StudyTask& task,
                            const pb::DataConfig& data, double wanted_rows, LoadedRows& rows) {
  const RowFilter filter = RowFilter::Training(data);
  Shards shards(env.storage, task);
  double offered = 0;
  for (size_t i = 0; i < shards.size(); ++i)
    offered += static_cast<double>(filter.Count(shards.file(i), shards.shard(i)));
  // Where shards were drawn, the larger had the better chance, so each gives as many rows.
  const bool were_drawn = 2 * offered < static_cast<double>(task.epoch_rows());
  std::optional<RowParser> parser;
  std::optional<RowClock> clock;
  rows.batch.Clear(data.sparse_size());
  for (size_t i = 0; i < shards.size(); ++i) {
    OARLOCK_TRY(env.wanted());
    const int file = shards.file(i);
    const pb::Shard& shard = shards.shard(i);
    if (i == 0 || file != shards.file(i - 1)) {
      OARLOCK_ASSIGN(Layout layout, LoadLayout(task.files(file).layout()));
      if (filter.is_by_time()) clock.emplace(data, layout);
      parser.emplace(data, std::move(layout), env.side_tables);
    }
    OARLOCK_ASSIGN(const std::vector<Record>* records, shards.Read(i, parser->layout()));
    const double chance =
        wanted_rows /
        (were_drawn ? static_cast<double>(shards.size() * filter.Count(file, shard)) : offered);
    Random random({static_cast<uint64_t>(file), static_cast<uint64_t>(shard.first_row()), 1});
    int64_t row = shard.first_row() - 1;
    for (const Record& record : *records) {
      ++row;
      if (random.Uniform(0, 1) >= chance) continue;
      if (!filter.Passes(file, row, clock && clock->IsLatest(record))) continue;
      parser->Append(record, file, rows.batch);
      rows.batch.bad_rows.clear();
      if (rows.size() == rows.shards.size()) continue;
      rows.shards.push_back(static_cast<int32_t>(i));
      std::ranges::copy(parser->encoder().unfitted(), std::back_inserter(rows.numbers));
      if (clock) rows.times.push_back(clock->SecondsOf(record));
      if (rows.size() % 64 == 0 && BytesOf(rows) > kMostBytes)
        return (static_cast<double>(i) + 0.5) / static_cast<double>(shards.size());
    }
  }
  return 1;
}

template <typename Value>
void GatherRows(const std::vector<Value>& from, size_t all_rows, std::span<const uint32_t> rows,
                std::vector<Value>& to) {
  const size_t width = from.size() / all_rows;
  to.resize(rows.size() * width);
  for (size_t i = 0; i < rows.size() && width > 0; ++i)
    std::copy_n(&from[rows[i] * width], width, &to[i * width]);
}

void GatherKeys(const SparseValues& from, std::span<const uint32_t> rows, SparseValues& to) {
  if (from.offsets.empty()) {
    for (const uint32_t row : rows) {
      to.keys.push_back(from.keys[row]);
      if (!from.values.empty()) to.values.push_back(from.values[row]);
    }
    return;
  }
  to.offsets.push_back(0);
  for (const uint32_t row : rows) {
    for (int64_t i = from.offsets[row]; i < from.offsets[row + 1]; ++i) {
      to.keys.push_back(from.keys[i]);
      if (!from.values.empty()) to.values.push_back(from.values[i]);
    }
    to.offsets.push_back(std::ssize(to.keys));
  }
}

}  // namespace

void LoadedRows::Gather(std::span<const uint32_t> rows, Batch& to) const {
  to.Clear(batch.sparse.size());
  to.origins.resize(rows.size());
  GatherRows(batch.labels, size(), rows, to.labels);
  GatherRows(batch.dense, size(), rows, to.dense);
  GatherRows(batch.weights, size(), rows, to.weights);
  for (size_t i = 0; i < batch.sparse.size(); ++i) GatherKeys(batch.sparse[i], rows, to.sparse[i]);
}

StatusOr<LoadedRows> LoadRows(const StudyEnv& env, const pb::StudyTask& task,
                              const pb::DataConfig& data, int64_t most_rows) {
  auto wanted_rows = static_cast<double>(std::min(most_rows, task.epoch_rows()));
  for (;;) {
    LoadedRows rows;
    OARLOCK_ASSIGN(const double done, TryLoading(env, task, data, wanted_rows, rows));
    if (done == 1) return rows;
    wanted_rows = std::min(wanted_rows * done, static_cast<double>(rows.size())) * 0.9;
  }
}

}  // namespace oarlock
