// Requests to Amazon's kind of service. libcurl sends and signs them.
#pragma once

#include <atomic>
#include <map>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"

namespace oarlock::s3 {

using Fields = std::map<std::string, std::string>;

struct Keys {
  std::string id;  // Empty for requests that are not signed.
  std::string secret;
  std::string token;
};

struct Request {
  std::string method = "GET";
  Fields query;
  Fields headers;
  std::string_view body;
};

struct Reply {
  bool ok() const { return code / 100 == 2; }
  // The text of the body's first XML element of that name; or empty.
  std::string Element(const std::string& name) const;
  std::string Header(const std::string& lower_case_name) const;
  // The service's code and message, as "NoSuchBucket: ...".
  std::string Problem() const;

  int code = 0;
  Fields headers;
  std::string body;
};

// Percent-encodes all but letters, digits, "-._~" and `kept`.
std::string UrlEncode(std::string_view text, std::string_view kept = "");
std::string QueryText(const Fields& query);

// Owns a pool of open connections, and lends one to each request. Thread-safe. A failed request
// leaves it usable.
class Http {
 public:
  Http();
  Http(const Http&) = delete;
  Http& operator=(const Http&) = delete;
  ~Http();

  const std::string& region() const { return region_; }
  // Tries again while the service is out of reach or says to, and then fails as kUnavailable.
  StatusOr<Reply> Send(const std::string& url, const Request& request, const Keys& keys);

 private:
  StatusOr<Reply> SendOnce(const std::string& url, const Request& request, const Keys& keys);
  // An idle handle of libcurl, or a new one.
  void* TakeHandle();

  std::string region_;
  std::string authorities_;
  int most_attempts_ = INT32_MAX;
  std::atomic<bool> was_answered_ = false;
  Mutex mutex_;
  std::vector<void*> idle_handles_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace oarlock::s3
