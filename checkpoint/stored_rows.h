#pragma once

#include <map>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "checkpoint/part.h"
#include "table/tablet.h"

namespace oarlock {

// A checkpoint's table records, merged over its parts and increments, without loading a table.
// They go by the names of their record sets. It owns the open parts. Not thread-safe. A failed
// ForEach leaves it usable.
class StoredRows {
 public:
  // Opens every part with any of `tablets`, so that the job may go on and prune them.
  // `manifest` must outlive the result.
  static StatusOr<StoredRows> Open(Storage& storage, const std::string& checkpoint_dir,
                                   const pb::Manifest& manifest,
                                   const TabletSet& tablets = AllTablets());

  const std::map<std::string, RowLayout>& layouts() const { return layouts_; }
  int64_t Count(const std::string& name) const;
  int64_t Count(const std::string& name, int tablet) const;

  // Each key's latest record, unless it was removed. Damage is known only at a section's end, so
  // after an error what was visited must be dropped.
  using Visitor = absl::FunctionRef<Status(const char* record)>;
  Status ForEach(const std::string& name, Visitor visit);
  Status ForEach(const std::string& name, int tablet, Visitor visit);

 private:
  struct Source {
    size_t reader;
    const pb::Section* section;
  };

  // The latest layer comes first.
  std::span<const Source> SourcesOf(const std::string& name, int tablet) const;

  std::map<std::string, RowLayout> layouts_;
  std::vector<PartReader> readers_;
  std::map<std::string, std::map<int, std::vector<Source>>> sources_;
};

}  // namespace oarlock
