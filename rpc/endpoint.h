#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/status.h"

namespace oarlock {

struct Endpoint {
  // Takes HOST:PORT, where an IPv6 host may be in brackets.
  static std::optional<Endpoint> Parse(const std::string& text);
  std::string ToString() const;

  std::string host;  // With no brackets.
  int port = 0;
};

bool IsLoopback(const std::string& host);

// Connects to HOST:PORT, and hangs up. kNotFound if nothing listens there, and kDeadlineExceeded if
// the host is silent.
Status CheckListens(const std::string& address, double timeout_seconds);

// The user of the socket at `from` that is connected to `to`, if it is on this machine. Both hosts
// are numbers.
std::optional<uid_t> SocketOwner(const Endpoint& from, const Endpoint& to);

}  // namespace oarlock
