#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/status.h"
#include "proto/master.pb.h"

struct mg_connection;
struct mg_context;

namespace oarlock {

// Plain HTTP, for probes and for Prometheus. It only tells what it was last shown. Thread-safe.
//   /healthz  the process answers        /metrics  Prometheus's text format
//   /readyz   it takes part in the job   /status   from a master, its JobStatus message
class Monitor {
 public:
  // With an empty `listen`, nothing is served.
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
  std::string Metrics() const;

  mg_context* server_ = nullptr;
  mutable std::mutex mutex_;  // Guards all below.
  std::optional<pb::Role> role_;
  pb::JobStatus status_;
  pb::Report report_;
};

}  // namespace oarlock
