#include "data/order/index.h"

#include <bit>

#include <absl/strings/str_join.h>

#include "base/any_storage.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/sealed.h"
#include "data/features/fit.h"
#include "data/features/row_parser.h"
#include "data/formats/spool.h"
#include "data/formats/text_decoder.h"
#include "data/order/holdout.h"
#include "data/order/parallel_scan.h"
#include "data/order/row_clock.h"
#include "data/order/stored_layout.h"
#include "proto/features.h"

namespace oarlock {
namespace {

constexpr Format kIndexFormat = {"OARLINDX", 4};
// A smaller file is indexed faster than its cache entry is written.
constexpr int64_t kLeastCachedBytes = int64_t{1} << 20;

// Part of a stored job's fingerprint of the file.
uint64_t HashOf(const Layout& layout, const pb::DataConfig& data) {
  const std::span positions(layout.positions);
  const size_t dense = std::min<size_t>(data.dense_size(), positions.size());
  const size_t features = std::min(InputColumns(data).size(), positions.size());
  const Delimiter delimiter = layout.dialect.delimiter;
  // The same text in two folders is other rows.
  const std::string folders = absl::StrJoin(layout.folder_values, "/", absl::PairFormatter("="));
  return Hash64(Cat(static_cast<int>(delimiter.first()), delimiter.text().substr(1), folders,
                    layout.dialect.quoting ? "q" : "-", layout.cells, " ",
                    positions.empty() ? "-1" : absl::StrJoin(positions.subspan(features), ","), " ",
                    absl::StrJoin(positions.first(dense), ","), " ",
                    absl::StrJoin(positions.first(features).subspan(dense), ","),
                    absl::StrJoin(layout.names, "\n")));
}

struct Run {
  int64_t offset = 0;
  int64_t end = 0;
  int64_t line = 0;
  int64_t rows = 0;
  uint64_t checksum = 0;
  int64_t latest_rows = 0;
};

void JoinPairs(std::vector<Run>& runs) {
  for (size_t i = 0; i < runs.size(); ++i) {
    Run& joined = runs[i / 2];
    if (i % 2 == 0) {
      joined = runs[i];
    } else {
      joined.end = runs[i].end;
      joined.rows += runs[i].rows;
      joined.latest_rows += runs[i].latest_rows;
      joined.checksum += runs[i].checksum;
    }
  }
  runs.resize((runs.size() + 1) / 2);
}

// Cuts a file's rows into runs of the size that its shards have, which grows with their number.
class RunCutter {
 public:
  explicit RunCutter(const pb::DataConfig& data) : data_(data), shard_rows_(ShardRows(data, 0)) {}

  int64_t rows() const { return rows_; }
  bool IsAtRunEnd() const { return runs_.empty() || runs_.back().rows == shard_rows_; }

  // Returns the row's run.
  Run& Add(const ScannedRow& row) {
    if (IsAtRunEnd()) {
      if (ShardRows(data_, rows_ + 1) > shard_rows_) {
        JoinPairs(runs_);
        shard_rows_ *= 2;
      }
      runs_.push_back({.offset = row.offset, .line = row.line});
    }
    Run& run = runs_.back();
    run.end = row.end;
    run.checksum += RowChecksum(row.text_hash, rows_++);
    ++run.rows;
    return run;
  }

  std::vector<Run> Finish() { return std::move(runs_); }

 private:
  const pb::DataConfig& data_;
  int64_t shard_rows_;
  int64_t rows_ = 0;
  std::vector<Run> runs_;
};

// Measures the numbers of the good rows that are trained on.
class Measurer {
 public:
  Measurer(const pb::DataConfig& data, const Layout& layout, const IndexOptions& options)
      : features_(data.sparse_size()),
        file_(options.file),
        filter_(RowFilter::Training(data)),
        parser_(data, layout, options.side_tables),
        fitter_(data) {
    if (NeedsTimeSplit(data)) clock_.emplace(data, layout);
  }

  void Add(const Record& record, int64_t row, bool is_latest) {
    if (clock_) {
      const double seconds = clock_->SecondsOf(record);
      fitter_.AddRow(file_, row, {&seconds, 1});
    }
    if (clock_ || !filter_.Passes(file_, row, is_latest)) return;
    batch_.Clear(features_);
    parser_.Append(record, file_, batch_);
    if (batch_.rows() > 0) fitter_.AddRow(file_, row, parser_.encoder().unfitted());
  }
  Statistics Measured() { return fitter_.Measured(); }

 private:
  int features_;
  int32_t file_;
  RowFilter filter_;
  RowParser parser_;
  Fitter fitter_;
  Batch batch_;
  std::optional<RowClock> clock_;  // In the pass that measures only the times.
};

// Their offsets are in the spool, if there is one.
StatusOr<std::vector<Run>> Scan(Storage& storage, const std::string& path, TextDecoder& decoder,
                                const pb::DataConfig& data, std::optional<SpoolWriter>& spool,
                                std::optional<Measurer>& measurer, const StillWanted& wanted) {
  const Layout layout = decoder.layout();
  OARLOCK_ASSIGN(const auto source, layout.format->Open(storage, path, layout, /*first_row=*/0));
  RunCutter runs(data);
  std::optional<RowClock> clock;
  if (data.has_eval_from()) clock.emplace(data, layout);
  for (;;) {
    OARLOCK_ASSIGN(std::optional<Record> && record, source->Next());
    if (!record) return runs.Finish();
    OARLOCK_TRY(runs.IsAtRunEnd() ? wanted() : OkStatus());
    const int64_t row = runs.rows();
    const int64_t offset = spool ? spool->offset() : source->record_offset();
    OARLOCK_TRY(spool ? spool->Append(*record) : OkStatus());
    Run& run = runs.Add(
        {offset, spool ? spool->offset() : source->offset(), record->line, Hash64(record->text)});
    OARLOCK_TRY(decoder.Decode(*record));
    const bool is_latest = clock && clock->IsLatest(*record);
    run.latest_rows += is_latest ? 1 : 0;
    if (measurer) measurer->Add(*record, row, is_latest);
  }
}

// For a file whose rows need only be found.
StatusOr<std::vector<Run>> ScanWithPool(Storage& storage, const std::string& path,
                                        TextDecoder& decoder, const pb::DataConfig& data,
                                        const IndexOptions& options) {
  RunCutter runs(data);
  const auto take = [&](std::span<const ScannedRow> rows) {
    for (const ScannedRow& row : rows) runs.Add(row);
    return options.wanted();
  };
  OARLOCK_TRY(ScanInParallel(storage, path, decoder, *options.pool, take));
  return runs.Finish();
}

// `locator` has what all shards share.
void AddShards(const std::vector<Run>& runs, pb::TextLocator locator, pb::FileIndex& index) {
  pb::DataFile& summary = *index.mutable_file();
  for (const Run& run : runs) {
    locator.set_offset(run.offset);
    locator.set_bytes(run.end - run.offset);
    locator.set_first_line(run.line);
    locator.set_checksum(run.checksum);
    pb::Shard& shard = *index.add_shards();
    shard.set_first_row(summary.rows());
    shard.set_rows(static_cast<int32_t>(run.rows));
    shard.set_latest_rows(static_cast<int32_t>(run.latest_rows));
    summary.set_latest_rows(summary.latest_rows() + run.latest_rows);
    shard.set_locator(locator.SerializeAsString());
    summary.set_rows(summary.rows() + run.rows);
    summary.set_fingerprint(summary.fingerprint() + run.checksum);
  }
}

// None unless it is of the file as it is now, and its spool is whole.
std::optional<pb::FileIndex> ReadCached(Storage& storage, const std::string& entry,
                                        const pb::DataFile& now) {
  const StatusOr<std::string> bytes = storage.ReadAll(entry);
  if (!bytes.ok()) return std::nullopt;
  const StatusOr<std::string_view> payload = kIndexFormat.Unseal(*bytes);
  pb::FileIndex index;
  pb::TextLocator last;
  if (!payload.ok() || !index.ParseFromString(std::string(*payload)) || index.shards().empty() ||
      !last.ParseFromString(index.shards().rbegin()->locator()) ||
      index.file().path() != now.path() || index.file().stamp() != now.stamp()) {
    return std::nullopt;
  }
  const bool is_whole =
      !last.has_spool() ||
      storage.Stat(last.spool().path()).value_or(FileInfo()).bytes == last.offset() + last.bytes();
  return is_whole ? std::optional(std::move(index)) : std::nullopt;
}

}  // namespace

StatusOr<pb::FileIndex> IndexFile(Storage& storage, const std::string& path,
                                  const pb::DataConfig& data, const IndexOptions& options) {
  const StatusOr<FileInfo> info = storage.Stat(path);
  if (!info.ok()) return UnreadableFile(info.status());
  OARLOCK_ASSIGN(const Layout layout, FindLayout(storage, path, data, options.labels));
  pb::FileIndex index;
  index.mutable_file()->set_path(path);
  index.mutable_file()->set_stamp(info->stamp);
  index.mutable_file()->set_fingerprint(HashOf(layout, data));
  const std::string& dir = layout.is_direct ? options.cache_dir : options.spool_dir;
  const bool is_kept = !dir.empty() && info->bytes >= kLeastCachedBytes;
  const std::string settings =
      Cat(kIndexFormat.version, " ", data.shard_rows(), " ", data.encoding(), " ",
          absl::StrJoin(layout.text_cells, ","), " ", data.eval_time(), " ",
          std::bit_cast<uint64_t>(data.eval_from()), " ", data.time_zone(), " ", path);
  const std::string entry = Cat(
      dir, "/index-", absl::Hex(Hash64(StoreLayout(layout).SerializeAsString(), Hash64(settings))));
  std::optional<Measurer> measurer;
  if (NeedsFitting(data) && std::ssize(options.side_tables) == data.join_size())
    measurer.emplace(data, layout, options);
  if (is_kept && !measurer) {
    std::optional<pb::FileIndex> cached = ReadCached(storage, entry, index.file());
    if (cached) return *std::move(cached);
  }

  pb::TextLocator shared;
  shared.set_file_bytes(info->bytes);
  std::optional<SpoolWriter> spool;
  if (!layout.is_direct) shared.mutable_spool()->set_source_stamp(info->stamp);
  if (!layout.is_direct && !dir.empty()) {
    shared.mutable_spool()->set_path(
        spool.emplace(&storage, Cat(dir, "/rows-", options.spool_name)).path());
    OARLOCK_ASSIGN(const uint64_t checksum, FileChecksum(storage, path, options.wanted));
    shared.mutable_spool()->set_source_checksum(checksum);
  }
  TextDecoder decoder(path, layout);
  const bool uses_pool = options.pool != nullptr && options.pool->threads() > 1 &&
                         layout.is_direct && layout.format->traits().is_text && !measurer &&
                         !data.has_eval_from() && !storage.TraitsOf(path).is_slow;
  OARLOCK_ASSIGN(const std::vector<Run> runs,
                 uses_pool ? ScanWithPool(storage, path, decoder, data, options)
                           : Scan(storage, path, decoder, data, spool, measurer, options.wanted));
  const StatusOr<FileInfo> after = storage.Stat(path);
  OARLOCK_TRY(IsTransient(after.status()) ? after.status() : OkStatus());
  if (after.value_or(FileInfo()).bytes != info->bytes) {
    return Mistake(path, " has changed while it was read; is it still being written?");
  }
  OARLOCK_TRY(spool ? spool->Finish(/*sync=*/is_kept || storage.TraitsOf(dir).hides_unsynced_bytes)
                    : OkStatus());
  AddShards(runs, shared, index);
  *index.mutable_layout() = StoreLayout(decoder.layout());
  if (is_kept) {
    const Status saved = storage.Replace(entry, kIndexFormat.Seal(index.SerializeAsString()));
    if (!saved.ok()) LogWarning("the index of ", Escape(path), " is not cached: ", Message(saved));
  }
  if (measurer) *index.mutable_numbers() = measurer->Measured();
  return index;
}

}  // namespace oarlock
