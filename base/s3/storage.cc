// Storage in S3, as the library that AnyStorage loads.
#include <algorithm>
#include <cstring>
#include <future>
#include <pugixml.hpp>
#include <random>
#include <set>

#include "base/mutex.h"
#include "base/s3/files.h"
#include "base/version.h"

namespace oarlock::s3 {
namespace {

std::string RandomText() {
  std::random_device entropy;
  return Cat(entropy(), "-", entropy(), "-", entropy());
}

class ObjectStorage final : public Storage {
 public:
  StatusOr<FileInfo> Stat(const std::string& path) override {
    OARLOCK_ASSIGN(const Object object, Object::At(path));
    return s3::Stat(client_, object);
  }

  StatusOr<std::unique_ptr<FileReader>> Open(const std::string& path) override {
    OARLOCK_ASSIGN(const Object object, Object::At(path));
    return OpenReader(client_, object);
  }

  StatusOr<std::unique_ptr<FileWriter>> Write(const std::string& path,
                                              int64_t keep_bytes) override {
    OARLOCK_ASSIGN(const Object object, Object::At(path));
    return OpenWriter(client_, object, keep_bytes);
  }

  StatusOr<std::unique_ptr<FileWriter>> Overwrite(const std::string& path) override {
    OARLOCK_ASSIGN(const Object object, Object::At(path));
    return OpenOverwriter(client_, object);
  }

  Status CreateIfAbsent(const std::string& path, std::string_view bytes) override {
    OARLOCK_ASSIGN(const Object object, Object::At(path));
    OARLOCK_TRY(CheckConditionalWrites(object));
    return PutIfAbsent(object, bytes);
  }

  Status Replace(const std::string& path, std::string_view bytes) override {
    OARLOCK_ASSIGN(const Object object, Object::At(path));
    return client_.Send("write", object, {.method = "PUT", .body = bytes}).status();
  }

  StatusOr<std::vector<std::string>> List(const std::string& folder) override {
    OARLOCK_ASSIGN(const Listing listing, ListKinds(folder.ends_with('/') ? folder : folder + "/"));
    std::vector<std::string> names;
    for (const auto& [name, kind] : listing) {
      if (!name.empty()) names.push_back(name);
    }
    return names;
  }

  StatusOr<Listing> ListKinds(const std::string& folder) override {
    OARLOCK_ASSIGN(const Object object, Object::At(folder));
    const std::string& prefix = object.key;
    Request request{.query = {{"list-type", "2"}, {"prefix", prefix}, {"delimiter", "/"}}};
    Listing listing;
    std::vector<std::string> empty_objects;
    for (bool has_more = true; has_more;) {
      OARLOCK_ASSIGN(const Reply reply, client_.Send("list", {object.bucket, ""}, request));
      pugi::xml_document document;
      const pugi::xml_node page = document.load_buffer(reply.body.data(), reply.body.size())
                                      ? document.child("ListBucketResult")
                                      : pugi::xml_node();
      has_more = page.child("IsTruncated").text().as_bool();
      const std::string token = page.child_value("NextContinuationToken");
      const bool is_stuck = std::exchange(request.query["continuation-token"], token) == token;
      if (!page || (has_more && is_stuck))
        return Error(StatusCode::kInternal, "cannot list ", folder, ": the answer is not S3's");
      for (const auto& [entry, field] :
           {std::pair{"Contents", "Key"}, {"CommonPrefixes", "Prefix"}}) {
        for (const pugi::xml_node node : page.children(entry)) {
          const std::string key = node.child_value(field);
          if (!key.starts_with(prefix)) continue;
          const size_t slash = key.find('/', prefix.size());
          const std::string name = key.substr(prefix.size(), slash - prefix.size());
          if (slash != std::string::npos) {
            listing[name].is_folder = true;
          } else if (!name.empty() && node.child("Size").text().as_llong() > 0) {
            listing[name].is_file = true;
          } else if (!name.empty()) {
            empty_objects.push_back(name);
          }
        }
      }
    }
    // Some tools mark a folder with an empty object, whose key is the folder's with or without a
    // slash.
    for (const std::string& name : empty_objects) listing.insert({name, {.is_file = true}});
    return listing;
  }

  StorageTraits TraitsOf(const std::string& /*path*/) override { return kObjectStoreTraits; }

  Status Remove(const std::string& path) override {
    OARLOCK_ASSIGN(const Object object, Object::At(path));
    const Status status = client_.Send("remove", object, {.method = "DELETE"}).status();
    return absl::IsNotFound(status) ? OkStatus() : status;
  }

 private:
  Status PutIfAbsent(const Object& object, std::string_view bytes) {
    constexpr int kPreconditionFailed = 412;
    const std::string mark = "x-amz-meta-writer";
    const std::string writer = RandomText();
    const Request request{"PUT", {}, {{"if-none-match", "*"}, {mark, writer}}, bytes};
    OARLOCK_ASSIGN(const Reply reply, client_.Send("create", object, request, kPreconditionFailed));
    if (reply.ok()) return OkStatus();
    // The winner may be this very write, sent again as its answer was lost.
    const StatusOr<Reply> stored = client_.Send("read", object, {.method = "HEAD"});
    OARLOCK_TRY(absl::IsNotFound(stored.status()) ? OkStatus() : stored.status());
    if (stored.ok() && stored->Header(mark) == writer) return OkStatus();
    return Error(StatusCode::kAlreadyExists, "cannot create ", object.address(), ": it exists");
  }

  // Once for each bucket, several writers race for a new object beside `object`. One must win.
  Status CheckConditionalWrites(const Object& object) {
    constexpr int kWriters = 4;
    const MutexLock lock(&mutex_);
    if (checked_buckets_.contains(object.bucket)) return OkStatus();
    const Object probe{object.bucket, Cat(object.key.substr(0, object.key.rfind('/') + 1),
                                          ".probe-", RandomText())};
    std::vector<std::future<Status>> writes(kWriters);
    for (auto& write : writes)
      write = std::async(std::launch::async, [&] { return PutIfAbsent(probe, "probe"); });
    int winners = 0;
    Status failure;
    for (auto& write : writes) {
      const Status status = write.get();
      winners += status.ok() ? 1 : 0;
      if (!absl::IsAlreadyExists(status)) failure.Update(status);
    }
    failure.Update(Remove(probe.address()));
    OARLOCK_TRY(failure);
    if (winners != 1) {
      return Mistake("the store of s3://", object.bucket,
                     " does not honour conditional writes: ", winners, " of ", kWriters,
                     " with If-None-Match won the same key, so two ",
                     "masters could both commit. Keep the job's folder on another store");
    }
    checked_buckets_.insert(object.bucket);
    return OkStatus();
  }

  Client client_;
  Mutex mutex_;
  std::set<std::string> checked_buckets_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace
}  // namespace oarlock::s3

extern "C" __attribute__((visibility("default"))) oarlock::Storage* OarlockS3Module(
    const char* version) {
  if (std::strcmp(version, oarlock::kVersion) != 0) return nullptr;
  static auto* const storage = new oarlock::s3::ObjectStorage();
  return storage;
}
