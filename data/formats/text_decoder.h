#pragma once

#include <memory>
#include <string>

#include "data/formats/format.h"

namespace oarlock {

// Turns one file's records into UTF-8. It comes after the records are cut, so that offsets and
// fingerprints are those of the stored bytes.
//
// Under data.encoding `auto`, a file has the encoding of its first text beyond ASCII, however late
// that comes. So the decoder must see the records in order, from the first. Not thread-safe.
class TextDecoder {
 public:
  TextDecoder(std::string path, Layout layout);

  // The new text lasts until the next call. Text in a second encoding is a Mistake, after which
  // the file is not to be read on.
  Status Decode(Record& record) { return Needs(record) ? DecodeBeyondAscii(record) : OkStatus(); }
  // False if Decode would leave the record, and the decoder, as they are.
  bool Needs(const Record& record) const { return is_needed_ && !IsAscii(record.text); }

  // With the encoding that the records so far have shown.
  const Layout& layout() const { return layout_; }

 private:
  Status DecodeBeyondAscii(Record& record);
  Status Detect(const Record& record);
  Status Note(Encoding encoding, int64_t line);

  std::string path_;
  Layout layout_;
  bool detects_;
  bool is_needed_;
  std::unique_ptr<CellReader> reader_;
  Cells cells_;
  std::string text_;
};

}  // namespace oarlock
