#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/status.h"
#include "proto/master.pb.h"

struct mg_connection;
struct mg_context;

#include "base/mutex.h"

namespace oarlock {

// Plain HTTP, for probes and for Prometheus. It only tells what it was last shown, of which it
// keeps a copy. It owns the server's threads, and stops them when destroyed. Thread-safe.
//   /healthz  the process answers        /metrics  Prometheus's text format
//   /readyz   it takes part in the job   /status   from a master, its JobStatus message
class Monitor {
 public:
  // With an empty `listen`, nothing is served. After a failure, nothing listens.
  static StatusOr<std::unique_ptr<Monitor>> Start(const std::string& listen);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

  void Show(const pb::JobStatus& status);
  void Show(pb::Role role, const pb::Report& report);
  // The process is out of the job for now.
  void Clear();

 private:
  Monitor() = default;
  static int Answer(mg_connection* connection, void* monitor);
  std::optional<std::string> Page(const std::string& path) const;
  std::string Metrics() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mg_context* server_ = nullptr;
  mutable Mutex mutex_;
  std::optional<pb::Role> role_ ABSL_GUARDED_BY(mutex_);
  pb::JobStatus status_ ABSL_GUARDED_BY(mutex_);
  pb::Report report_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace oarlock
