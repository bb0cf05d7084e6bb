// Dividing files among processes that score them. A matrix product rounds by its batch's shape, so
// every process must make the batches that a single one would: kScoredBatchRows records at a time,
// from each file's first. A batch has a position among its file's bytes, and belongs to the share
// that holds that position.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "data/formats/text_decoder.h"

namespace oarlock {

inline constexpr int64_t kScoredBatchRows = 2048;

struct FileShare {
  std::string path;
  int64_t bytes = 0;  // Of the file, and at least 1.
  int64_t begin = 0;
  int64_t end = 0;
};

// Part `index` of `count` equal ones of all the files' bytes, in their order. No share is empty.
StatusOr<std::vector<FileShare>> ShareOfFiles(Storage& storage,
                                              const std::vector<std::string>& paths, int index,
                                              int count);

// Reads the records of one share, decoded. Those before the share are only counted, unless the
// format can start at any row. Not thread-safe, and not to be read on after an error.
class ShareReader {
 public:
  static StatusOr<ShareReader> Open(Storage& storage, const FileShare& share, const Layout& layout);

  // Gives each record of the next batch to `take`. False if the share has no more.
  StatusOr<bool> ReadBatch(absl::FunctionRef<void(const Record&)> take);

  // Of the last batch.
  int64_t position() const { return position_; }

 private:
  ShareReader(const FileShare& share, const Layout& layout)
      : share_(share), decoder_(share.path, layout) {}
  int64_t PositionOfRecord() const;

  FileShare share_;
  TextDecoder decoder_;
  std::unique_ptr<RecordSource> source_;  // Null at the end.
  // A position comes from the file's number of rows, if that is known; or else from how far a
  // compressed file was read; or else from the record's offset.
  int64_t file_rows_ = 0;
  int64_t row_ = 0;
  int64_t position_ = 0;
};

}  // namespace oarlock
