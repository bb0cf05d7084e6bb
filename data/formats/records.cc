#include "data/formats/records.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "data/formats/byte_split.h"
#include "data/formats/escape_mark.h"

namespace oarlock {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool IsAt(std::string_view text, size_t at, const Delimiter& delimiter) {
  return at < text.size() && text[at] == delimiter.first() &&
         (delimiter.size() == 1 || text.substr(at).starts_with(delimiter.text()));
}

size_t SkipSpaces(std::string_view text, size_t at, const Delimiter& delimiter) {
  while (at < text.size() && (text[at] == ' ' || text[at] == '\t' || text[at] == '\r') &&
         !IsAt(text, at, delimiter)) {
    ++at;
  }
  return at;
}

bool EndsCell(std::string_view text, size_t at, const Delimiter& delimiter) {
  return at == text.size() || text[at] == '\n' || IsAt(text, at, delimiter);
}

struct QuotedCell {
  size_t close;  // Where its last quote is, or kNone.
  char escape;   // What stands before a quote within it.
};

// A quote within a cell is doubled, or as Spark writes it, follows a backslash. The cell's first
// such quote shows which, as it would otherwise close the cell in its middle.
QuotedCell QuotedCellAt(std::string_view text, size_t open, Delimiter delimiter) {
  size_t at = text.find('"', open + 1);
  const auto is_doubled = [&] { return at + 1 < text.size() && text[at + 1] == '"'; };
  if (at == kNone || text[at - 1] != '\\' || is_doubled() ||
      EndsCell(text, SkipSpaces(text, at + 1, delimiter), delimiter)) {
    while (at != kNone && is_doubled()) at = text.find('"', at + 2);
    return {at, '"'};
  }
  for (at = open + 1; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
  return {at < text.size() ? at : kNone, '\\'};
}

// Where the record that starts `text` ends if its quotes are honoured: at a line feed, or at
// text.size(). kNone if a quote is not closed, and 0 if one is closed in mid-cell.
size_t QuotedEnd(std::string_view text, Delimiter delimiter) {
  for (size_t at = 0;; at += delimiter.size()) {
    at = SkipSpaces(text, at, delimiter);
    if (at < text.size() && text[at] == '"') {
      const size_t close = QuotedCellAt(text, at, delimiter).close;
      if (close == kNone) return kNone;
      at = SkipSpaces(text, close + 1, delimiter);
      if (!EndsCell(text, at, delimiter)) return 0;
    } else {
      while (!EndsCell(text, at, delimiter)) ++at;
    }
    if (at == text.size() || text[at] == '\n') return at;
  }
}

bool IsBlank(std::string_view line, const Dialect& dialect) {
  if (!line.empty() && line[0] > '#' && line[0] != dialect.delimiter.first()) return false;
  if (dialect.skips_comments && line.substr(SkipSpaces(line, 0, '#')).starts_with('#')) return true;
  for (size_t at = 0;; at += dialect.delimiter.size()) {
    at = SkipSpaces(line, at, dialect.delimiter);
    if (at == line.size()) return true;
    if (!dialect.skips_empty_rows || !IsAt(line, at, dialect.delimiter)) return false;
  }
}

Status TooLong(const std::string& path, int64_t line) {
  return Mistake(path, ":", line, ": the line is longer than ", kMaxRecordBytes >> 20,
                 " MiB; is this a text file?");
}

// Gives the cells of `text` with the escape undone, and moves `starts` to their new places.
std::string Unescaped(const char* text, std::span<uint32_t> starts, char delimiter) {
  std::string cells;
  uint32_t start = 0;
  for (uint32_t& next : starts.subspan(1)) {
    const std::string_view cell(text + start, next - start - 1);
    const std::optional<std::string> meant = UnescapeCell(cell);
    cells.append(meant ? *meant : cell) += delimiter;
    start = std::exchange(next, static_cast<uint32_t>(cells.size()));
  }
  return cells;
}

}  // namespace

Status CompleteDelimiter(std::string_view key, std::string& text) {
  if (text == "\\t" || text == "tab") text = "\t";
  // In single quotes, YAML leaves these as they are typed.
  if (text == "\\001" || text == "\\x01" || text == "\\u0001") text = "\x01";
  if (text.size() <= Delimiter::kMostBytes && text.find_first_of({"\"\r\n\0", 4}) == kNone)
    return OkStatus();
  return Mistake(key, " must be at most ", Delimiter::kMostBytes,
                 " bytes, with no quote or line end, not ", Quote(text));
}

std::optional<Record> RecordCursor::Next() {
  while (!rest_.empty()) {
    size_t end = std::min(rest_.find('\n'), rest_.size());
    int64_t lines = 1;
    if (dialect_.quoting && rest_.substr(0, end).find('"') != kNone) {
      const bool can_grow = !complete_ && rest_.size() <= kMaxRecordBytes;
      const size_t quoted = QuotedEnd(rest_.substr(0, kMaxRecordBytes + 1), dialect_.delimiter);
      if (can_grow && quoted >= rest_.size()) return std::nullopt;
      if (quoted > end && quoted <= kMaxRecordBytes) {
        lines += std::ranges::count(rest_.substr(0, quoted), '\n');
        end = quoted;
      }
    }
    if (end == rest_.size() && !complete_) return std::nullopt;
    Record record{rest_.substr(0, end), line_};
    rest_.remove_prefix(std::min(end + 1, rest_.size()));
    line_ += lines;
    if (record.text.ends_with('\r')) record.text.remove_suffix(1);
    if (!IsBlank(record.text, dialect_)) return record;
  }
  return std::nullopt;
}

StatusOr<Head> Head::Peek(Input& input, const std::string& path, int64_t least) {
  for (size_t bytes = size_t{64} << 10;; bytes *= 2) {
    OARLOCK_ASSIGN(const std::string_view text, input.Peek(bytes));
    const Head head{text, text.starts_with("\xEF\xBB\xBF") ? size_t{3} : 0, text.size() < bytes};
    if (head.complete) return head;
    // Quotes can join lines, and which are quotes depends on the delimiter.
    int64_t fewest = least;
    RecordCursor cursor = head.Records({});
    for (const Delimiter delimiter : kUsualDelimiters) {
      cursor = head.Records({delimiter});
      int64_t records = 0;
      while (records < fewest && cursor.Next()) ++records;
      fewest = records;
    }
    if (fewest == least) return head;
    if (bytes <= kMaxRecordBytes) continue;
    if (fewest > 0) return head;
    if (cursor.rest().size() > kMaxRecordBytes) return TooLong(path, cursor.line());
    return Mistake(path, " has no row in its first ", bytes >> 20, " MiB");
  }
}

RecordScanner::RecordScanner(Input input, std::string path, Dialect dialect, int64_t offset,
                             int64_t line, size_t block_bytes)
    : input_(std::move(input)),
      path_(std::move(path)),
      dialect_(dialect),
      read_offset_(offset),
      buffer_(block_bytes, '\0'),
      cursor_({}, dialect, line, false) {}

StatusOr<std::optional<Record>> RecordScanner::Next() {
  for (;;) {
    const std::optional<Record> record = cursor_.Next();
    const size_t kept = cursor_.rest().size();
    if ((record ? record->text.size() : kept) > kMaxRecordBytes) {
      return TooLong(path_, record ? record->line : cursor_.line());
    }
    if (record) {
      record_offset_ = offset() - (cursor_.rest().data() - record->text.data());
      // Copied whole, it would be read in wider words than it was just written in, which stalls.
      return Record{{record->text.data(), record->text.size()}, record->line};
    }
    if (at_end_) return std::nullopt;
    if (kept > 0) std::memmove(buffer_.data(), cursor_.rest().data(), kept);
    if (kept > buffer_.size() / 2) buffer_.resize(buffer_.size() * 2);
    OARLOCK_ASSIGN(const size_t count, input_.Read(std::span(buffer_).subspan(kept)));
    read_offset_ += static_cast<int64_t>(count);
    at_end_ = kept + count < buffer_.size();
    cursor_ = RecordCursor({buffer_.data(), kept + count}, dialect_, cursor_.line(), at_end_);
  }
}

bool CellSplitter::Split(std::string_view record) {
  if (starts_.size() < RoomToSplit(record)) starts_.resize(RoomToSplit(record));
  const bool is_one_byte = dialect_.delimiter.size() == 1;
  had_escapes_ = spans_lines_ = false;
  if (is_one_byte) {
    const ByteSplit split = SplitAtByte(record, dialect_.delimiter.first(), starts_.data());
    text_ = record.data();
    count_ = split.cells;
    hexadecimal_from_ = split.hexadecimal_from;
  }
  // No quote or escape lies past this.
  const std::string_view marked = is_one_byte ? record.substr(0, hexadecimal_from_) : record;
  if (is_one_byte && marked.empty()) return true;
  if (!is_one_byte || (dialect_.quoting && marked.find('"') != kNone)) {
    hexadecimal_from_ = UINT32_MAX;
    if (!SplitByCopying(record)) return false;
    spans_lines_ = record.find('\n') != kNone;
  }
  had_escapes_ = marked.find(kEscapeMark) != kNone;
  if (had_escapes_) {
    hexadecimal_from_ = UINT32_MAX;
    unquoted_ = Unescaped(text_, std::span(starts_).first(count_ + 1), dialect_.delimiter.first());
    text_ = unquoted_.data();
  }
  return true;
}

bool CellSplitter::SplitByCopying(std::string_view record) {
  unquoted_.clear();
  count_ = 0;
  for (size_t at = 0; at <= record.size(); at += dialect_.delimiter.size()) {
    at = SkipSpaces(record, at, dialect_.delimiter);
    if (dialect_.quoting && at < record.size() && record[at] == '"') {
      const auto [close, escape] = QuotedCellAt(record, at, dialect_.delimiter);
      if (close == kNone) return false;
      for (size_t i = at + 1; i < close; ++i) {
        if (record[i] == escape && (record[i + 1] == '"' || record[i + 1] == escape)) ++i;
        // A line end inside a cell is a line feed, however the file was saved.
        if (record[i] != '\r' || record[i + 1] != '\n') unquoted_ += record[i];
      }
      at = SkipSpaces(record, close + 1, dialect_.delimiter);
      if (at < record.size() && !IsAt(record, at, dialect_.delimiter)) return false;
    } else {
      const size_t end = std::min(record.find(dialect_.delimiter.text(), at), record.size());
      unquoted_ += record.substr(at, end - at);
      at = end;
    }
    unquoted_ += dialect_.delimiter.first();
    starts_[++count_] = static_cast<uint32_t>(unquoted_.size());
  }
  text_ = unquoted_.data();
  return true;
}

}  // namespace oarlock
