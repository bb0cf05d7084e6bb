#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace oarlock {

struct Endpoint {
  // Takes HOST:PORT, where an IPv6 host may be in brackets.
  static std::optional<Endpoint> Parse(const std::string& text);
  std::string ToString() const;

  std::string host;  // With no brackets.
  int port = 0;
};

bool IsLoopback(const std::string& host);

// The user of the socket at `from` that is connected to `to`, if it is on this machine. Both hosts
// are numbers.
std::optional<uid_t> SocketOwner(const Endpoint& from, const Endpoint& to);

}  // namespace oarlock
