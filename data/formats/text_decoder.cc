#include "data/formats/text_decoder.h"

namespace oarlock {

TextDecoder::TextDecoder(std::string path, Layout layout)
    : path_(std::move(path)),
      layout_(std::move(layout)),
      detects_(layout_.encoding == Encoding::kAuto),
      is_needed_(detects_ || layout_.encoding == Encoding::kLatin1) {}

Status TextDecoder::DecodeBeyondAscii(Record& record) {
  OARLOCK_TRY(detects_ ? Detect(record) : OkStatus());
  if (layout_.encoding != Encoding::kLatin1) return OkStatus();
  text_.clear();
  AppendLatin1(record.text, text_);
  record.text = text_;
  return OkStatus();
}

// Any bytes are valid Latin-1, so they only count as such where the job reads text. Elsewhere they
// may be junk, which spoils at most its own row.
Status TextDecoder::Detect(const Record& record) {
  if (IsUtf8(record.text)) return Note(Encoding::kUtf8, record.line);
  if (reader_ == nullptr) reader_ = layout_.format->NewCellReader(layout_);
  if (!reader_->Read(record.text, cells_, CellReader::NoRow).empty()) return OkStatus();
  for (const int cell : layout_.text_cells) {
    for (const std::string_view value : cells_.values(cell)) {
      OARLOCK_TRY(IsAscii(value) ? OkStatus() : Note(DetectEncoding(value), record.line));
    }
  }
  return OkStatus();
}

Status TextDecoder::Note(Encoding encoding, int64_t line) {
  if (layout_.encoding == Encoding::kAuto) {
    layout_.encoding = encoding;
    layout_.encoding_line = line;
  }
  if (encoding == layout_.encoding) return OkStatus();
  const auto name = [](Encoding of) { return of == Encoding::kUtf8 ? "UTF-8" : "Latin-1"; };
  return Mistake(
      path_, ":", line, ": the file mixes encodings: it has ", name(encoding), " here, and ",
      name(layout_.encoding), " on line ", layout_.encoding_line,
      ". Save it all as UTF-8, or train with data.encoding: utf-8, which rejects the "
      "rows that are not. For a file in another encoding, such as GBK, set data.encoding: bytes");
}

}  // namespace oarlock
