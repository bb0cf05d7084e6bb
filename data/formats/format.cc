#include "data/formats/format.h"

namespace oarlock {

StatusOr<FileStart> FileStart::Open(Storage& storage, const std::string& path) {
  OARLOCK_ASSIGN(Input input, Input::Open(storage, path));
  return FileStart{&storage, path, std::move(input)};
}

StatusOr<std::unique_ptr<RecordSource>> DataFormat::Open(Storage& storage, const std::string& path,
                                                         const Layout& layout,
                                                         int64_t /*first_row*/) const {
  OARLOCK_ASSIGN(Input input, Input::Open(storage, path));
  OARLOCK_TRY(input.Skip(layout.offset));
  return std::make_unique<RecordScanner>(std::move(input), path, layout.dialect, layout.offset,
                                         layout.line);
}

void DataFormat::CutRecords(std::string_view bytes, const Layout& layout, int64_t first_line,
                            std::vector<Record>& records) const {
  RecordCursor cursor(bytes, layout.dialect, first_line, /*complete=*/true);
  while (const std::optional<Record> record = cursor.Next()) records.push_back(*record);
}

}  // namespace oarlock
