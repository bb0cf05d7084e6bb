#pragma once

#include "base/path.h"
#include "base/storage.h"

namespace oarlock {

// An absolute path, or an s3:// address with no slash at its end. A relative `path` starts from
// `folder`. Unlike Storage::Resolve, it follows the links in the folders but not the last name.
std::string FullPath(const std::string& path, const std::string& folder = ".");

// A file that cannot be read is the user's to mend, unless its store is only out of reach.
inline Status UnreadableFile(const Status& error) {
  return IsTransient(error) ? error : Mistake(Message(error));
}

// Sends each call to the storage that its path belongs to: this machine's, or S3. The S3 client is
// loaded by the first call that makes a request, and the whole process shares it from then on. So
// what an AnyStorage gives may outlive it.
class AnyStorage final : public Storage {
 public:
  AnyStorage() = default;
  // For code that runs in another program than `oarlock`: see Module::Load.
  explicit AnyStorage(std::string library_folder) : library_folder_(std::move(library_folder)) {}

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
  StatusOr<std::unique_ptr<FileWriter>> Overwrite(const std::string& path) override;
  StatusOr<std::unique_ptr<FolderUpdate>> UpdateFolder(const std::string& folder) override;
  StatusOr<std::unique_ptr<FileMapping>> Map(const std::string& path) override;

 private:
  template <typename Result, typename... Rest>
  Result Forward(Result (Storage::*call)(const std::string&, Rest...), const std::string& path,
                 Rest... rest);

  LocalStorage local_;
  std::string library_folder_;
};

}  // namespace oarlock
