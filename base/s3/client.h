#pragma once

#include <string>

#include "base/mutex.h"
#include "base/s3/http.h"

namespace oarlock::s3 {

// What an s3:// address names. The key is empty for a whole bucket.
struct Object {
  static StatusOr<Object> At(const std::string& address);
  std::string address() const { return Cat("s3://", bucket, "/", key); }

  std::string bucket;
  std::string key;
};

// Knows the endpoint and the credentials, from the AWS_* variables. Thread-safe. A failed
// request leaves it usable, and may have taken effect in the store.
class Client {
 public:
  Client();

  // Errors say "cannot `action` ADDRESS". A reply is an error unless it is a success, or has the
  // status `expected`. A missing key is kNotFound, and a refusal is a Mistake.
  StatusOr<Reply> Send(std::string_view action, const Object& object, const Request& request,
                       int expected = 0);

 private:
  std::string UrlOf(const Object& object) const;
  StatusOr<Keys> CurrentKeys();
  Status AssumeRole(const std::string& token_file) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Http http_;
  std::string endpoint_;
  Mutex mutex_;
  Keys keys_ ABSL_GUARDED_BY(mutex_);
  double renew_seconds_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace oarlock::s3
