#include "data/index.h"

#include <absl/strings/str_join.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/random.h"
#include "base/sealed.h"

namespace oarlock {
namespace {

constexpr Format kIndexFormat = {"OARLINDX", 1};
// A smaller file is indexed faster than its cache entry is written.
constexpr int64_t kLeastCachedBytes = int64_t{1} << 20;

// Checksums are sums of these, so that neighbouring shards can be joined.
uint64_t RowChecksum(const Record& record, int64_t row) { return Mix64(Hash64(record.text) + row); }

uint64_t HashOf(const Layout& layout) {
  return Hash64(Cat(static_cast<int>(layout.dialect.delimiter), layout.dialect.quoting ? "q" : "-",
                    layout.cells, " ", layout.label, " ", absl::StrJoin(layout.dense, ","), " ",
                    absl::StrJoin(layout.sparse, ",")));
}

struct Run {
  int64_t offset = 0;
  int64_t end = 0;
  int64_t line = 0;
  int64_t rows = 0;
  uint64_t checksum = 0;
};

void JoinPairs(std::vector<Run>& runs) {
  for (size_t i = 0; i < runs.size(); ++i) {
    Run& joined = runs[i / 2];
    if (i % 2 == 0) {
      joined = runs[i];
    } else {
      joined.end = runs[i].end;
      joined.rows += runs[i].rows;
      joined.checksum += runs[i].checksum;
    }
  }
  runs.resize((runs.size() + 1) / 2);
}

StatusOr<pb::FileIndex> Scan(Storage& storage, const std::string& path, const Layout& layout,
                             const StillWanted& wanted) {
  OARLOCK_ASSIGN(const auto file, storage.Open(path));
  RecordScanner scanner(file.get(), path, layout.dialect, layout.offset, layout.line);
  std::vector<Run> runs;
  int64_t shard_rows = ShardRows(0);
  for (int64_t row = 0;; ++row) {
    OARLOCK_ASSIGN(const std::optional<Record> record, scanner.Next());
    if (!record) break;
    if (runs.empty() || runs.back().rows == shard_rows) {
      OARLOCK_TRY(wanted());
      if (ShardRows(row + 1) > shard_rows) {
        JoinPairs(runs);
        shard_rows *= 2;
      }
      runs.push_back({.offset = scanner.record_offset(), .line = record->line});
    }
    Run& run = runs.back();
    run.end = scanner.offset();
    run.checksum += RowChecksum(*record, row);
    ++run.rows;
  }

  pb::FileIndex index;
  pb::DataFile& summary = *index.mutable_file();
  summary.set_fingerprint(HashOf(layout));
  for (const Run& run : runs) {
    pb::TextLocator locator;
    locator.set_offset(run.offset);
    locator.set_bytes(run.end - run.offset);
    locator.set_first_line(run.line);
    locator.set_checksum(run.checksum);
    pb::Shard& shard = *index.add_shards();
    shard.set_first_row(summary.rows());
    shard.set_rows(static_cast<int32_t>(run.rows));
    shard.set_locator(locator.SerializeAsString());
    summary.set_rows(summary.rows() + run.rows);
    summary.set_fingerprint(summary.fingerprint() + run.checksum);
  }
  return index;
}

std::optional<pb::FileIndex> ReadCached(Storage& storage, const std::string& entry) {
  const StatusOr<std::string> bytes = storage.ReadAll(entry);
  if (!bytes.ok()) return std::nullopt;
  const StatusOr<std::string_view> payload = kIndexFormat.Unseal(*bytes);
  pb::FileIndex index;
  if (!payload.ok() || !index.ParseFromString(std::string(*payload))) return std::nullopt;
  return index;
}

}  // namespace

int64_t ShardRows(int64_t file_rows) {
  int64_t rows = 16;
  while (rows < 4096 && file_rows > rows * 1024) rows *= 2;
  while (rows < 65536 && file_rows > rows * 65536) rows *= 2;
  return rows;
}

StatusOr<pb::FileIndex> IndexFile(Storage& storage, const std::string& path,
                                  const pb::DataConfig& data, const std::string& cache_dir,
                                  const StillWanted& wanted) {
  OARLOCK_ASSIGN(const Layout layout, FindLayout(storage, path, data, Labels::kRequired));
  OARLOCK_ASSIGN(const FileInfo info, storage.Stat(path));
  const bool cached = !cache_dir.empty() && info.bytes >= kLeastCachedBytes;
  const std::string entry =
      Cat(cache_dir, "/index-",
          absl::Hex(Hash64(Cat(layout.offset, " ", layout.line, " ", path), HashOf(layout))));
  if (cached) {
    std::optional<pb::FileIndex> index = ReadCached(storage, entry);
    if (index && index->file().path() == path && index->file().stamp() == info.stamp) {
      return *std::move(index);
    }
  }
  OARLOCK_ASSIGN(pb::FileIndex index, Scan(storage, path, layout, wanted));
  index.mutable_file()->set_path(path);
  index.mutable_file()->set_stamp(info.stamp);
  if (cached) {
    const Status saved = storage.Replace(entry, kIndexFormat.Seal(index.SerializeAsString()));
    if (!saved.ok()) LogWarning("the index of ", path, " is not cached: ", Message(saved));
  }
  return index;
}

Status ReadShard(Storage& storage, const std::string& path, const pb::Shard& shard, Dialect dialect,
                 std::string& text, std::vector<Record>& records) {
  pb::TextLocator locator;
  if (!locator.ParseFromString(shard.locator())) {
    return Error(StatusCode::kInternal, path, ": a shard's locator is not one of a text file");
  }
  const StatusOr<std::unique_ptr<FileReader>> file = storage.Open(path);
  if (!file.ok()) return Mistake(Message(file.status()));
  text.resize(locator.bytes());
  OARLOCK_ASSIGN(const size_t count, (*file)->ReadAt(locator.offset(), text));
  RecordCursor cursor({text.data(), count}, dialect, locator.first_line(), /*complete=*/true);
  records.clear();
  uint64_t checksum = 0;
  while (const std::optional<Record> record = cursor.Next()) {
    checksum += RowChecksum(*record, shard.first_row() + std::ssize(records));
    records.push_back(*record);
  }
  if (std::ssize(records) != shard.rows() || checksum != locator.checksum()) {
    return Mistake(path, " has changed under the job, in the ", Count(shard.rows(), "row"),
                   " from line ", locator.first_line(), "; put the file back, and run again");
  }
  return OkStatus();
}

}  // namespace oarlock
