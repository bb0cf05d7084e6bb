#pragma once

#include "base/storage.h"

namespace oarlock {

inline bool IsRemote(std::string_view path) { return path.starts_with("s3://"); }

// One spelling for each file: an absolute path with the links in its folders resolved, or an s3://
// address with no slash at its end. A relative `path` starts from `folder`.
std::string FullPath(const std::string& path, const std::string& folder = ".");

// A file that cannot be read is the user's to mend, unless its store is only out of reach.
inline Status UnreadableFile(const Status& error) {
  return IsTransient(error) ? error : Mistake(Message(error));
}

// Local files, and objects at s3:// addresses, whose client is loaded when the first is used. What
// is appended to an object shows only after Sync.
class AnyStorage final : public Storage {
 public:
  StatusOr<FileInfo> Stat(const std::string& path) override;
  StatusOr<std::unique_ptr<FileReader>> Open(const std::string& path) override;
  StatusOr<std::unique_ptr<FileWriter>> Write(const std::string& path, int64_t keep_bytes) override;
  Status CreateIfAbsent(const std::string& path, std::string_view bytes) override;
  Status Replace(const std::string& path, std::string_view bytes) override;
  StatusOr<std::vector<std::string>> List(const std::string& folder) override;
  Status Remove(const std::string& path) override;

 private:
  StatusOr<Storage*> Of(const std::string& path);

  LocalStorage local_;
};

}  // namespace oarlock
