// Who may call a job's services.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/mutex.h"
#include "base/status.h"

namespace oarlock {

// The name in a job's certificate, whatever host it is on.
inline constexpr const char* kCertifiedName = "oarlock";

// All of a job's processes have the same one. The texts are PEM.
struct TlsIdentity {
  std::string authority;
  std::string certificate;
  std::string key;
};

// Of a new authority, whose own key is not kept.
StatusOr<TlsIdentity> MakeTlsIdentity();
// A Mistake unless the key is the certificate's, and the authority vouches for that today.
Status CheckTlsIdentity(const TlsIdentity& identity);

// Owns the text of a job's secret, which is empty until it is known. Thread-safe.
class JobSecret {
 public:
  // 256 random bits, as text.
  static StatusOr<std::string> Make();

  std::string Get() const {
    const MutexLock lock(&mutex_);
    return text_;
  }
  void Set(std::string text) {
    const MutexLock lock(&mutex_);
    text_ = std::move(text);
  }
  // In constant time. Nothing matches an empty secret.
  bool Matches(std::string_view text) const;

 private:
  mutable Mutex mutex_;
  std::string text_ ABSL_GUARDED_BY(mutex_);
};

// With `tls`, both ends show certificates of one authority. With `secret`, a server on loopback
// admits the callers that send it, and those of the server's own user, who could read it. With
// neither, anyone may call.
struct Access {
  std::optional<TlsIdentity> tls;
  std::shared_ptr<JobSecret> secret;
};

}  // namespace oarlock
