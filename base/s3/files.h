// Objects as files. The client must outlive them.
#pragma once

#include "base/s3/client.h"
#include "base/storage.h"

namespace oarlock::s3 {

StatusOr<FileInfo> Stat(Client& client, const Object& object);

// It reads the object as it was when it was opened, or fails.
StatusOr<std::unique_ptr<FileReader>> OpenReader(Client& client, const Object& object);

// The object stays as it is until the first Sync, unless it has to be shortened.
StatusOr<std::unique_ptr<FileWriter>> OpenWriter(Client& client, const Object& object,
                                                 int64_t keep_bytes);
// The object stays as it is until the first Sync, and then holds only what was appended.
std::unique_ptr<FileWriter> OpenOverwriter(Client& client, const Object& object);

}  // namespace oarlock::s3
