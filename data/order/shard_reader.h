#pragma once

#include <algorithm>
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

  // Of the last shard.
  const std::vector<Record>& records() const { return records_; }
  // At least as many as those records have.
  size_t bytes() const { return std::max(text_.size(), decoded_.size()); }

 private:
  Status CheckUnchanged(const std::string& path, const pb::TextLocator& locator);
  void Decode(const Layout& layout);

  Storage* storage_;
  std::string open_path_;
  std::unique_ptr<FileReader> file_;
  std::string text_;
  std::string decoded_;
  std::vector<Record> records_;
  std::map<std::string, std::string> checked_stamps_;  // By path: of files that were only touched.
};

}  // namespace oarlock
