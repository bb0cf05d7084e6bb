#pragma once

#include "base/storage.h"
#include "data/features/id_set.h"
#include "proto/checkpoint.pb.h"

namespace oarlock {

// The texts of a job's keys. It only grows, also when the job goes back, as an id with no row does
// no harm. It keeps every key in memory, but a text only until the next checkpoint. Not
// thread-safe. After a failed Save, the texts that were not written are still there.
class IdBook {
 public:
  IdBook(Storage* storage, std::string checkpoint_dir)
      : storage_(storage), dir_(std::move(checkpoint_dir)) {}

  // Takes on a checkpoint's. Returns a warning for each part that is lost.
  StatusOr<std::vector<std::string>> Open(const pb::Manifest& manifest);
  // For a new job: those of the parent, which may be null, and of the files that features start
  // from.
  Status Begin(const pb::Job& job, const pb::Manifest* parent,
               const std::string& parent_checkpoint_dir);

  void Add(const pb::Ids& ids);

  // Writes what is new, in parts whose names start with `prefix`, and has `manifest` name all.
  Status Save(const std::string& prefix, pb::Manifest& manifest);

 private:
  static constexpr size_t kPartBytes = size_t{32} << 20;

  struct Stored {
    std::string name;
    size_t bytes;
  };

  Storage* storage_;
  std::string dir_;
  IdSet ids_{kPartBytes};
  std::vector<Stored> parts_;
  int64_t parts_written_ = 0;
};

}  // namespace oarlock
