#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/formats/layout.h"
#include "proto/data.pb.h"

namespace oarlock {

// Whether its rows are read from an s3:// address.
bool IsRemoteShard(const std::string& path, const pb::Shard& shard);

// Reads back the shards that IndexFile found. Not thread-safe.
class ShardReader {
 public:
  explicit ShardReader(Storage* storage) : storage_(storage) {}

  // A Mistake if the file is no longer the one that was indexed.
  Status Read(const std::string& path, const pb::Shard& shard, const Layout& layout);

  // Of the last shard.
  const std::vector<Record>& records() const { return records_; }
  size_t bytes() const { return text_.size(); }

 private:
  Status CheckUnchanged(const std::string& path, const pb::TextLocator& locator);

  Storage* storage_;
  std::string open_path_;
  std::unique_ptr<FileReader> file_;
  std::string text_;
  std::vector<Record> records_;
  std::map<std::string, std::string> checked_stamps_;  // By path: of files that were only touched.
};

}  // namespace oarlock
