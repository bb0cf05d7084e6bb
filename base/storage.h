// Files behind one interface, so that an object store can stand in for a file system, and a test
// can fail writes or keep its files in memory.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace oarlock {

class FileMapping;
class FolderUpdate;

struct FileInfo {
  int64_t bytes = 0;
  // Differs after any write to the file. It may also differ when the content does not.
  std::string stamp;
  // Since 1970, by the storage's clock, which may count whole seconds. Zero if it keeps no times.
  int64_t modified_nanoseconds = 0;
};

// What a path stands for, once links are followed. In an object store it can be both a file and a
// folder.
struct NameKind {
  bool is_file = false;
  bool is_folder = false;
  bool is_broken_link = false;

  bool exists() const { return is_file || is_folder || is_broken_link; }
};

// The names in a folder. In an object store, the folder with an empty name holds the keys that go
// on with a second slash.
using Listing = std::map<std::string, NameKind>;

// The differences between storages that a caller may have to allow for.
struct StorageTraits {
  // The operating system knows the path, so there are links, locks, rights and empty folders.
  // Otherwise a path is only a key, and a folder is a prefix that some keys have.
  bool is_mounted = false;
  // Each call waits for a network, so it pays to read ahead and to ask nothing twice.
  bool is_slow = false;
  // What a FileWriter appends cannot be read until it is synced.
  bool hides_unsynced_bytes = false;
};

inline constexpr StorageTraits kObjectStoreTraits = {.is_slow = true, .hides_unsynced_bytes = true};

// An open file. Thread-safe. A failed read leaves the buffer undefined and the reader usable.
class FileReader {
 public:
  virtual ~FileReader() = default;
  // Fills `buffer`, or as much of it as the file holds, and returns the count.
  virtual StatusOr<size_t> ReadAt(int64_t offset, std::span<char> buffer) = 0;
  // A hint that these bytes will be read soon. It does not wait for them.
  virtual void ReadAhead(int64_t /*offset*/, int64_t /*bytes*/) {}
};

// A file that is open for appending. One thread at a time may call it. After a failure, any part of
// what was appended since the last Sync may be in the file, and the writer must be dropped.
class FileWriter {
 public:
  virtual ~FileWriter() = default;
  virtual Status Append(std::string_view bytes) = 0;
  // Makes the file's name and all that was appended survive a power cut.
  virtual Status Sync() = 0;
  // A hint for a large file that will not be read soon. While it is on, appends may go straight to
  // the disk, which takes less processor time and leaves other files in the page cache, but waits
  // for the disk. The first append whose address or size is no multiple of kDirectAlignment turns
  // it off.
  virtual void BypassCache(bool /*on*/) {}

  static constexpr size_t kDirectAlignment = 4096;
};

// Thread-safe. It must outlive the readers, writers and updates that it gives. A missing file is
// kNotFound, and a storage that is out of reach is kUnavailable. A change that fails may have taken
// effect all the same. Writing makes the folders that it needs.
class Storage {
 public:
  virtual ~Storage() = default;

  // Every storage implements these seven.

  virtual StatusOr<FileInfo> Stat(const std::string& path) = 0;
  virtual StatusOr<std::unique_ptr<FileReader>> Open(const std::string& path) = 0;
  // Keeps at most the first `keep_bytes` of an existing file, and appends after them.
  virtual StatusOr<std::unique_ptr<FileWriter>> Write(const std::string& path,
                                                      int64_t keep_bytes) = 0;
  // The file appears whole and synced, or not at all. kAlreadyExists if another writer won.
  virtual Status CreateIfAbsent(const std::string& path, std::string_view bytes) = 0;
  // Readers see the old content or the new, never a mixture. Not synced.
  virtual Status Replace(const std::string& path, std::string_view bytes) = 0;
  // The sorted names in `folder`; none if it does not exist.
  virtual StatusOr<std::vector<std::string>> List(const std::string& folder) = 0;
  // Removing a missing file is no error.
  virtual Status Remove(const std::string& path) = 0;

  // The defaults of these are built on the seven, and suit a storage that is not mounted.

  // It touches no file.
  virtual StorageTraits TraitsOf(const std::string& path);
  // One spelling for each file or folder, which need not exist: absolute, with links followed, and
  // with no "..", no doubled slash and no slash at its end.
  virtual StatusOr<std::string> Resolve(const std::string& path);
  // Whether both paths lead to one file. False if that cannot be told.
  virtual bool AreSame(const std::string& path, const std::string& other);
  // It does not list the folder that holds `path`, which may be huge or closed to this user.
  virtual StatusOr<NameKind> KindOf(const std::string& path);
  // As List, with what each name stands for. `folder` ends in a slash, or is empty for the working
  // folder. A folder that may not be read is a Mistake.
  virtual StatusOr<Listing> ListKinds(const std::string& folder);
  // Publishes one file: whatever is at `path` stays whole until Sync puts what was appended in its
  // place. Sync may be called once. Without it, the writer leaves nothing behind.
  virtual StatusOr<std::unique_ptr<FileWriter>> Overwrite(const std::string& path);
  // Publishes a set of files: see base/folder_update.h. `folder` must be resolved.
  virtual StatusOr<std::unique_ptr<FolderUpdate>> UpdateFolder(const std::string& folder);
  // See base/file_mapping.h. A file that is not mounted is first fetched whole.
  virtual StatusOr<std::unique_ptr<FileMapping>> Map(const std::string& path);

  StatusOr<std::string> ReadAll(const std::string& path);
  // These two take an error for a no. A pipe or a device is no file.
  bool IsFile(const std::string& path) { return Stat(path).ok(); }
  bool IsFolder(const std::string& path) { return KindOf(path).value_or(NameKind()).is_folder; }
  // Makes a path that a user typed fit to append "/NAME" to. A key is resolved, as each of its
  // slashes counts. A mounted path stays as it was typed, for messages to quote.
  std::string Normalize(const std::string& path);
};

// This machine's file systems. It has no state, so any number of them may exist.
class LocalStorage final : public Storage {
 public:
  StatusOr<FileInfo> Stat(const std::string& path) override;
  StatusOr<std::unique_ptr<FileReader>> Open(const std::string& path) override;
  StatusOr<std::unique_ptr<FileWriter>> Write(const std::string& path, int64_t keep_bytes) override;
  Status CreateIfAbsent(const std::string& path, std::string_view bytes) override;
  Status Replace(const std::string& path, std::string_view bytes) override;
  StatusOr<std::vector<std::string>> List(const std::string& folder) override;
  Status Remove(const std::string& path) override;

  StorageTraits TraitsOf(const std::string& path) override;
  StatusOr<std::string> Resolve(const std::string& path) override;
  bool AreSame(const std::string& path, const std::string& other) override;
  StatusOr<NameKind> KindOf(const std::string& path) override;
  StatusOr<Listing> ListKinds(const std::string& folder) override;
  // The new file keeps the rights of the one that it replaces. A link at `path` is followed.
  StatusOr<std::unique_ptr<FileWriter>> Overwrite(const std::string& path) override;
  StatusOr<std::unique_ptr<FolderUpdate>> UpdateFolder(const std::string& folder) override;
  StatusOr<std::unique_ptr<FileMapping>> Map(const std::string& path) override;
};

// Storage::KindOf for a path that is not mounted, once it is known whether any key lies below it.
StatusOr<NameKind> KindOfKey(Storage& storage, const std::string& path, bool is_folder);

// Appends the whole file to `to`, a block at a time.
Status CopyFile(Storage& storage, const std::string& path, FileWriter& to);

// The error in errno, as "cannot `action` `path`: reason".
Status SystemError(std::string_view action, std::string_view path);

}  // namespace oarlock
