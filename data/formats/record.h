#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/status.h"

namespace oarlock {

// One row as its format has it: a line, a tf.Example, or a packed row of Parquet.
struct Record {
  std::string_view text;  // Without its line end or frame.
  int64_t line = 0;       // Of its start, from 1. In a binary format, the row's number.
};

// A reader that takes text a word at a time may look this many bytes past a record's end.
inline constexpr size_t kRecordPadding = 8;

// Walks the records of a file in bounded memory. Not thread-safe, and not to be read on after an
// error.
class RecordSource {
 public:
  virtual ~RecordSource() = default;

  // The text lasts until the next call. None at a clean end; damage is a Mistake that names the
  // file and the place.
  virtual StatusOr<std::optional<Record>> Next() = 0;

  // The offsets in the content of the last record's first byte, and of the byte after its line end
  // or frame. Parquet has none.
  virtual int64_t record_offset() const { return 0; }
  virtual int64_t offset() const { return 0; }
  // How far the file itself has been read, which in a compressed one is no offset in the content.
  virtual int64_t file_offset() const { return 0; }
};

}  // namespace oarlock
