#include "data/order/parallel_scan.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "base/any_storage.h"
#include "base/hash.h"

namespace oarlock {
namespace {

constexpr size_t kBlocksPerThread = 4;
// A thread reads past the end of its block by up to this much.
constexpr int64_t kMostBufferBytes = int64_t{64} << 10;

struct Place {
  int64_t offset = 0;
  int64_t line = 0;
};

// The records that start within some bytes of the file.
//
// A thread cannot know where the first of them starts, as a line end may lie within quotes. So it
// guesses that it does not, and counts lines from there. The block before shows if that was right.
struct alignas(64) Block {
  // Reads from `from`, and passes over what starts before `begin`.
  void Scan(const std::shared_ptr<FileReader>& file, const std::string& path,
            const TextDecoder& decoder, Place from);
  bool StartsAt(int64_t offset) const { return !rows.empty() && rows[0].offset == offset; }

  int64_t begin = 0;
  int64_t end = 0;
  std::vector<ScannedRow> rows;
  std::vector<std::pair<size_t, std::string>> to_decode;  // Places in `rows`, and their texts.
  std::optional<Place> next;                              // The first record after the block.
  Status status;                                          // Of what follows the rows.
};

void Block::Scan(const std::shared_ptr<FileReader>& file, const std::string& path,
                 const TextDecoder& decoder, Place from) {
  rows.clear();
  to_decode.clear();
  next.reset();
  status = OkStatus();
  RecordScanner scanner(Input::From(file, from.offset), path, decoder.layout().dialect, from.offset,
                        from.line, std::min(end - begin, kMostBufferBytes));
  for (;;) {
    const StatusOr<std::optional<Record>> found = scanner.Next();
    if (!found.ok()) {
      status = found.status();
      return;
    }
    const std::optional<Record>& record = *found;
    if (!record) return;
    const int64_t offset = scanner.record_offset();
    if (offset < begin) continue;
    if (offset >= end) {
      next = {offset, record->line};
      return;
    }
    if (decoder.Needs(*record)) to_decode.emplace_back(rows.size(), record->text);
    rows.push_back({offset, scanner.offset(), record->line, Hash64(record->text)});
  }
}

// Makes the block's lines those of the file, given the line of its first record.
void CountLinesFrom(int64_t line, Block& block) {
  const int64_t shift = line - block.rows[0].line;
  for (ScannedRow& row : block.rows) row.line += shift;
  if (block.next) block.next->line += shift;
}

}  // namespace

Status ScanInParallel(Storage& storage, const std::string& path, TextDecoder& decoder,
                      ThreadPool& pool, absl::FunctionRef<Status(std::span<const ScannedRow>)> take,
                      int64_t block_bytes) {
  StatusOr<std::unique_ptr<FileReader>> opened = storage.Open(path);
  if (!opened.ok()) return UnreadableFile(opened.status());
  const std::shared_ptr<FileReader> file = *std::move(opened);
  std::vector<Block> blocks(kBlocksPerThread * pool.threads());
  Place place{decoder.layout().offset, decoder.layout().line};
  for (;;) {
    const auto round_bytes = std::ssize(blocks) * block_bytes;
    // The kernel reads ahead by itself only for one reader that goes from start to end.
    file->ReadAhead(place.offset + round_bytes, round_bytes);
    pool.RunAtLowPriority(static_cast<int>(blocks.size()), [&](int i) {
      Block& block = blocks[i];
      block.begin = place.offset + i * block_bytes;
      block.end = block.begin + block_bytes;
      // The byte before the block shows whether a line starts with it.
      block.Scan(file, path, decoder, i == 0 ? place : Place{block.begin - 1, 0});
    });
    for (Block& block : blocks) {
      if (&block != blocks.data()) {
        if (place.offset >= block.end) continue;
        if (block.status.ok() && block.StartsAt(place.offset)) {
          CountLinesFrom(place.line, block);
        } else {
          block.Scan(file, path, decoder, place);
        }
      }
      for (const auto& [row, text] : block.to_decode) {
        Record record{text, block.rows[row].line};
        OARLOCK_TRY(decoder.Decode(record));
      }
      OARLOCK_TRY(block.status);
      OARLOCK_TRY(take(block.rows));
      if (!block.next) return OkStatus();
      place = *block.next;
    }
  }
}

}  // namespace oarlock
