#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/formats/layout.h"
#include "proto/data.pb.h"

namespace oarlock {

// Whether its rows are read from an s3:// address.
bool IsSlowShard(Storage& storage, const std::string& path, const pb::Shard& shard);

// Reads back the shards that IndexFile found, and decodes their records. It keeps a remote file
// open between shards. After an error its records mean nothing. Not thread-safe.
class ShardReader {
 public:
  explicit ShardReader(Storage* storage) : storage_(storage) {}

  // A Mistake if the file is no longer the one that was indexed.
  Status Read(const std::string& path, const pb::Shard& shard, const Layout& layout);

  // Has a local file's system start to fetch a shard that will be read soon. It does not wait, and
  // leaves any error to Read.
  void ReadAhead(const std::string& path, const pb::Shard& shard);

  // Of the last shard. kRecordPadding bytes after each can be read.
  const std::vector<Record>& records() const { return records_; }
  // The records stay valid as long as `text` does, which gets their memory. The reader takes the
  // memory that `text` had.
  void SwapText(std::vector<char>& text) { text.swap(text_); }

 private:
  Status CheckUnchanged(const std::string& path, const pb::TextLocator& locator);
  void MakeRoom(size_t bytes);
  void Decode(const Layout& layout);

  Storage* storage_;
  std::string open_path_;
  std::unique_ptr<FileReader> file_;
  std::vector<char> text_;
  std::string decoded_;
  std::vector<Record> records_;
  std::map<std::string, std::string> checked_stamps_;  // By path: of files that were only touched.
};

}  // namespace oarlock
