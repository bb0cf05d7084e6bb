// Some lists of a manifest grow for as long as its job runs: partitions, entries of data.train,
// recoveries and interventions. A manifest is copied, written and read at every checkpoint, so
// their older entries move to an archive, which changes seldom and is stored in a part of its own.
// Readers never see this: ReadManifest returns a whole manifest.
#pragma once

#include <memory>
#include <string>

#include "base/storage.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// An immutable value that is cheap to copy, and that any thread may read. Two are equal if one is a
// copy of the other.
class Archive {
 public:
  // A manifest keeps at least this many of the last entries of each list.
  static constexpr int kKeptEntries = 8;
  // A list is left alone until it is longer than this.
  static constexpr int kMostEntries = 40;

  bool operator==(const Archive&) const = default;
  bool empty() const { return lists_ == nullptr; }
  // Only the archived lists are set.
  const pb::Manifest& lists() const { return empty() ? pb::Manifest::default_instance() : *lists_; }

  // Moves the older entries out of `manifest`, whose archive this is, and returns its new archive.
  // Of data.train, the manifest keeps the first and the last entry, as partitions are named by
  // them.
  Archive Absorb(pb::Manifest& manifest) const;
  // The whole of `manifest`, whose archive this is.
  pb::Manifest Restore(const pb::Manifest& manifest) const;

  // The file is synced.
  Status Write(Storage& storage, const std::string& path) const;
  // kDataLoss if the file is damaged or missing.
  static StatusOr<Archive> Read(Storage& storage, const std::string& path);

 private:
  std::shared_ptr<const pb::Manifest> lists_;
};

}  // namespace oarlock
