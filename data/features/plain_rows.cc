#include "data/features/plain_rows.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/simd.h"
#include "data/features/counts.h"
#include "data/features/keys.h"
#include "data/features/spelling.h"
#include "data/formats/byte_split.h"
#include "data/formats/escape_mark.h"

namespace oarlock {
namespace {

// A block's text and its cells' places fit the first cache together.
constexpr size_t kBlockRows = 64;

template <typename T>
using ByRow = std::array<T, kBlockRows>;

// Records that have been cut into cells.
struct Block {
  std::string_view Cell(size_t row, int cell) const {
    const uint32_t* start = starts + row * stride + cell;
    return {texts[row] + start[0], start[1] - start[0] - 1};
  }

  const uint32_t* starts = nullptr;  // Those of SplitAtByte, for one row after another.
  size_t stride = 0;
  alignas(64) ByRow<const char*> texts;
  alignas(64) ByRow<uint64_t> hexadecimal_from;
};

// One cell of each row, side by side.
struct Column {
  OARLOCK_INLINE Column(const Block& block, int cell, size_t rows) {
    const uint32_t* start = block.starts + cell;
    const size_t stride = block.stride;
#pragma GCC unroll 4
    for (size_t row = 0; row < rows; ++row, start += stride) {
      uint64_t both = 0;
      std::memcpy(&both, start, sizeof(both));
      bounds[row] = both;
      std::memcpy(&words[row], block.texts[row] + static_cast<uint32_t>(both), sizeof(uint64_t));
    }
  }

  uint64_t start(size_t row) const { return bounds[row] & UINT32_MAX; }
  uint64_t size(size_t row) const { return (bounds[row] >> 32) - start(row) - 1; }

  alignas(64) ByRow<uint64_t> words;   // The 8 bytes from the cell's start.
  alignas(64) ByRow<uint64_t> bounds;  // Its start, and above that the next cell's.
};

// KeyOf for the first 4 to 8 bytes of a word. It is XXH3's rule for those lengths, in a form with
// no branch and no load.
class ShortKeys {
 public:
  explicit ShortKeys(uint64_t seed)
      : flips_(kSecret - (seed ^ uint64_t{__builtin_bswap32(static_cast<uint32_t>(seed))} << 32)) {}

  OARLOCK_INLINE uint64_t Of(uint64_t word, uint64_t size) const {
    uint64_t hash = (word << 32 | (word >> (8 * size - 32) % 64 & UINT32_MAX)) ^ flips_;
    hash ^= (hash << 49 | hash >> 15) ^ (hash << 24 | hash >> 40);
    hash *= kMultiplier;
    hash ^= (hash >> 35) + size;
    hash *= kMultiplier;
    return hash ^ hash >> 28;
  }

 private:
  static constexpr uint64_t kSecret = 0x1CAD21F72C81017C ^ 0xDB979083E96DD4DE;
  static constexpr uint64_t kMultiplier = 0x9FB21C651E98DF25;

  uint64_t flips_;
};

// The next three take the first `rows` of a block, and return how many of those are still plain.

size_t EncodeLabels(const Block& block, size_t rows, int cell, float* labels) {
  for (size_t row = 0; row < rows; ++row) {
    const std::string_view text = block.Cell(row, cell);
    if (text.size() != 1 || (text[0] | 1) != '1') return row;
    labels[row] = static_cast<float>(text[0] - '0');
  }
  return rows;
}

// The numbers of two rows are `width` apart.
OARLOCK_CLONED size_t EncodeNumbers(const Block& block, size_t rows, int cell, Decimal decimal,
                                    float* numbers, size_t width) {
  const SmallCounts& squashed = SquashedCounts();
  const Column column(block, cell, rows);
  alignas(64) ByRow<uint64_t> counts;
  uint64_t others = 0;  // A bit for each row that has no small count.
  for (uint64_t row = 0; row < rows; ++row) {
    counts[row] = CountIn(column.words[row], column.size(row));
    others |= (counts[row] >= squashed.size() ? uint64_t{1} : 0) << row;
  }
#pragma GCC unroll 4
  for (size_t row = 0; row < rows; ++row)
    numbers[row * width] = squashed[counts[row] % squashed.size()];
  for (; others != 0; others &= others - 1) {
    const size_t row = std::countr_zero(others);
    const Number number = counts[row] == kNoCount
                              ? ParseNumber(block.Cell(row, cell), decimal)
                              : Number{Number::kFinite, static_cast<double>(counts[row])};
    if (number.kind != Number::kFinite) return row;
    numbers[row * width] = Squash(number.value);
  }
  return rows;
}

OARLOCK_CLONED size_t EncodeWords(const Block& block, size_t rows, PlainColumns::Word word,
                                  uint64_t* __restrict keys) {
  const Column column(block, word.cell, rows);
  const ShortKeys short_keys(word.seed);
  const uint64_t empty_key = KeyOf(word.seed, "");
  uint64_t others = 0;  // A bit for each row whose key is still to be made.
  for (uint64_t row = 0; row < rows; ++row) {
    const uint64_t size = column.size(row);
    const uint64_t key = short_keys.Of(column.words[row], size);
    keys[row] = size == 0 ? empty_key : key;
    const bool is_other =
        (size != 0) & ((size - 4 > 4) | (column.start(row) < block.hexadecimal_from[row]));
    others |= (is_other ? uint64_t{1} : 0) << row;
  }
  for (; others != 0; others &= others - 1) {
    const size_t row = std::countr_zero(others);
    const std::string_view value = block.Cell(row, word.cell);
    if (column.start(row) < block.hexadecimal_from[row] && !IsPlainValue(value)) return row;
    keys[row] = KeyOf(word.seed, value);
  }
  return rows;
}

int64_t CountEmpty(const Block& block, size_t rows, int cell) {
  int64_t count = 0;
  for (size_t row = 0; row < rows; ++row) count += block.Cell(row, cell).empty() ? 1 : 0;
  return count;
}

bool HasQuoteOrEscape(std::string_view text, const Dialect& dialect) {
  return (dialect.quoting && text.find('"') != std::string_view::npos) ||
         text.find(kEscapeMark) != std::string_view::npos;
}

}  // namespace

PlainRowEncoder::PlainRowEncoder(PlainColumns columns, const Layout& layout)
    : columns_(std::move(columns)),
      dialect_(layout.dialect),
      decimal_(layout.decimal),
      cells_(layout.cells) {}

size_t PlainRowEncoder::Append(std::span<const Record> records, int32_t file, Batch& batch) const {
  const auto is_list = [](const SparseValues& values) { return !values.offsets.empty(); };
  if (batch.missing_rows.size() > columns_.number_cells.size() ||
      std::ranges::any_of(batch.sparse, is_list))
    return 0;
  size_t done = 0;
  while (done < records.size()) {
    const size_t taken = AppendBlock(records.subspan(done), file, batch);
    done += taken;
    if (taken < kBlockRows) break;
  }
  return done;
}

size_t PlainRowEncoder::AppendBlock(std::span<const Record> records, int32_t file,
                                    Batch& batch) const {
  // Shuffled rows lie all over their shard.
  constexpr size_t kRowsAhead = 12;
  constexpr size_t kMostBytesAhead = 512;
  const auto prefetch = [&](size_t row) __attribute__((always_inline)) {
    if (row >= records.size()) return;
    const std::string_view text = records[row].text;
    simd::Prefetch(text.data(), std::min(text.size() + 1, kMostBytesAhead));
  };
  for (size_t row = 0; row < kRowsAhead; ++row) prefetch(row);

  // One array serves all of a thread's lanes, and stays in its cache.
  thread_local std::vector<uint32_t> starts_of_thread;
  std::vector<uint32_t>& starts = starts_of_thread;
  Block block;
  block.stride = cells_ + 1;
  size_t rows = 0;
  for (const size_t most = std::min(records.size(), kBlockRows); rows < most; ++rows) {
    prefetch(rows + kRowsAhead);
    const std::string_view text = records[rows].text;
    const size_t first = rows * block.stride;
    if (starts.size() < first + RoomToSplit(text)) starts.resize(first + RoomToSplit(text));
    const auto [cells, hexadecimal_from] =
        SplitAtByte(text, dialect_.delimiter.first(), starts.data() + first);
    if (cells != cells_ ||
        (hexadecimal_from > 0 && HasQuoteOrEscape(text.substr(0, hexadecimal_from), dialect_))) {
      break;
    }
    block.texts[rows] = text.data();
    block.hexadecimal_from[rows] = hexadecimal_from;
  }
  if (rows == 0) return 0;
  block.starts = starts.data();

  const size_t before = batch.rows();
  const size_t width = columns_.number_cells.size();
  const auto resize = [&] {
    batch.labels.resize(before + rows);
    batch.dense.resize((before + rows) * width);
    for (size_t i = 0; i < columns_.words.size(); ++i) batch.sparse[i].keys.resize(before + rows);
  };
  resize();
  rows = EncodeLabels(block, rows, columns_.label_cell, batch.labels.data() + before);
  for (size_t i = 0; i < width; ++i) {
    rows = EncodeNumbers(block, rows, columns_.number_cells[i], decimal_,
                         batch.dense.data() + before * width + i, width);
  }
  for (size_t i = 0; i < columns_.words.size(); ++i)
    rows = EncodeWords(block, rows, columns_.words[i], batch.sparse[i].keys.data() + before);
  resize();
  for (size_t i = 0; i < batch.missing_rows.size(); ++i)
    batch.missing_rows[i] += CountEmpty(block, rows, columns_.number_cells[i]);
  batch.origins.resize(before + rows);
  for (size_t row = 0; row < rows; ++row) batch.origins[before + row] = {file, records[row].line};
  return rows;
}

}  // namespace oarlock
