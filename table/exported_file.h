// The files that an export's manifest lists, with their sizes and checksums.
#pragma once

#include <memory>
#include <string>

#include "base/storage.h"
#include "proto/export.pb.h"

namespace oarlock {

// What each of a file's block_checksums covers.
inline constexpr size_t kCheckedBlockBytes = size_t{64} << 10;

// Writes one such file, and works out its checksums on the way. Copies share the one open file. Not
// thread-safe. After a failure it must be dropped, and the caller removes the file.
class ExportedFileWriter {
 public:
  static StatusOr<ExportedFileWriter> Create(Storage& storage, const std::string& dir,
                                             const std::string& name);

  Status Append(std::string_view bytes);
  // Syncs it.
  StatusOr<pb::ExportedFile> Finish();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// The file's path, unless its name would leave `dir`.
StatusOr<std::string> PathOf(const std::string& dir, const pb::ExportedFile& file);

}  // namespace oarlock
