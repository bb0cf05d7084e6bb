// Cutting delimited text into records, and records into cells.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/limits.h"
#include "data/formats/record.h"
#include "data/formats/streams.h"

namespace oarlock {

// The bytes between two cells. It is a value.
class Delimiter {
 public:
  static constexpr size_t kMostBytes = 7;

  // NOLINTNEXTLINE(google-explicit-constructor): one byte is the usual delimiter.
  constexpr Delimiter(char byte) : bytes_{byte} {}
  // `text` is not empty, and is cut to kMostBytes.
  constexpr explicit Delimiter(std::string_view text)
      : size_(static_cast<uint8_t>(std::min(text.size(), kMostBytes))) {
    std::copy_n(text.begin(), size_, bytes_.begin());
  }

  std::string_view text() const { return {bytes_.data(), size_}; }
  size_t size() const { return size_; }
  char first() const { return bytes_[0]; }
  bool operator==(const Delimiter&) const = default;

  // A record's ends are what a stray delimiter or quote leaves in place.
  std::string_view FirstCellOf(std::string_view record) const {
    return record.substr(0, record.find(text()));
  }
  std::string_view LastCellOf(std::string_view record) const {
    const size_t last = record.rfind(text());
    return last == std::string_view::npos ? record : record.substr(last + size_);
  }

 private:
  std::array<char, kMostBytes> bytes_ = {};
  uint8_t size_ = 1;
};

// For the value of the job file's `key`, which may be "tab". It must not be empty.
Status CompleteDelimiter(std::string_view key, std::string& text);

// Those that are detected. The last is Hive's.
inline constexpr std::array<Delimiter, 6> kUsualDelimiters = {
    ',', '\t', ';', '|', Delimiter("::"), '\x01'};

struct Dialect {
  Delimiter delimiter = ',';
  bool quoting = true;
  // Spreadsheets save an empty row as its delimiters. But with no label, that can be a real row.
  bool skips_empty_rows = true;
  bool skips_comments = false;  // Lines that start with #.
};

// Walks the records of text in memory, passing over blank ones. A record is a line, or several
// where a well-formed quoted cell spans them. A stray quote spoils only its own line. It does not
// own the text. Not thread-safe.
class RecordCursor {
 public:
  // Unless `complete`, more text may follow, and a record that might go on is not given out.
  RecordCursor(std::string_view text, Dialect dialect, int64_t first_line, bool complete)
      : rest_(text), dialect_(dialect), line_(first_line), complete_(complete) {}

  std::optional<Record> Next();

  // What has not been given out yet, and its first line.
  std::string_view rest() const { return rest_; }
  int64_t line() const { return line_; }

 private:
  std::string_view rest_;
  Dialect dialect_;
  int64_t line_;
  bool complete_;
};

// Walks the records of a text file.
class RecordScanner final : public RecordSource {
 public:
  // `offset` and `line` are those of `input`'s next byte.
  RecordScanner(Input input, std::string path, Dialect dialect, int64_t offset, int64_t line,
                size_t block_bytes = size_t{256} << 10);

  StatusOr<std::optional<Record>> Next() override;
  int64_t record_offset() const override { return record_offset_; }
  int64_t offset() const override { return read_offset_ - std::ssize(cursor_.rest()); }
  int64_t file_offset() const override { return input_.file_offset(); }

 private:
  Input input_;
  std::string path_;
  Dialect dialect_;
  int64_t read_offset_;
  int64_t record_offset_ = 0;
  std::string buffer_;
  RecordCursor cursor_;
  bool at_end_ = false;
};

// The first records of a text file: at least `least`, if it has them within a few megabytes, and
// all that end in its first 64 KiB. They point into `input`, from which nothing is taken.
struct Head {
  std::string_view text;  // From the start of the content.
  size_t start = 0;       // After the byte-order mark.
  bool complete = false;

  static StatusOr<Head> Peek(Input& input, const std::string& path, int64_t least = 50);
  RecordCursor Records(Dialect dialect) const { return {text.substr(start), dialect, 1, complete}; }
};

// Cuts a record into cells, and reuses its memory from record to record. Not thread-safe.
class CellSplitter {
 public:
  explicit CellSplitter(Dialect dialect) : dialect_(dialect) {}

  // False if the quoting is broken. Cells point into `record` or into the splitter.
  bool Split(std::string_view record);

  size_t size() const { return count_; }
  std::string_view operator[](size_t i) const {
    return {text_ + starts_[i], starts_[i + 1] - starts_[i] - 1};
  }
  // For a loop that keeps them in registers: cell i is from starts()[i] up to a separator before
  // starts()[i + 1].
  const char* text() const { return text_; }
  const uint32_t* starts() const { return starts_.data(); }
  // As in ByteSplit, but an offset in text().
  uint32_t hexadecimal_from() const { return hexadecimal_from_; }
  bool had_escapes() const { return had_escapes_; }
  // The record is one line, and has no escaped cell.
  bool is_ordinary() const { return !had_escapes_ && !spans_lines_; }

 private:
  bool SplitByCopying(std::string_view record);

  Dialect dialect_;
  const char* text_ = nullptr;
  std::vector<uint32_t> starts_;  // One more than the cells; a separator follows each cell.
  size_t count_ = 0;
  uint32_t hexadecimal_from_ = 0;
  bool had_escapes_ = false;
  bool spans_lines_ = false;
  std::string unquoted_;
};

}  // namespace oarlock
