#include "rpc/endpoint.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <memory>

#include <absl/strings/numbers.h>

#include "base/descriptor.h"
#include "base/text.h"

namespace oarlock {

std::optional<Endpoint> Endpoint::Parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  Endpoint endpoint{text.substr(0, colon)};
  if (colon == std::string::npos || !absl::SimpleAtoi(text.substr(colon + 1), &endpoint.port) ||
      endpoint.port < 0 || endpoint.port > UINT16_MAX) {
    return std::nullopt;
  }
  std::string& host = endpoint.host;
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return endpoint;
}

std::string Endpoint::ToString() const {
  return host.find(':') == std::string::npos ? Cat(host, ":", port) : Cat("[", host, "]:", port);
}

bool IsLoopback(const std::string& host) {
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  return host == "localhost" || host == "[::1]" || host == "::1";
}

Status CheckListens(const std::string& address, double timeout_seconds) {
  Status status = Error(StatusCode::kNotFound, "nothing listens on ", address);
  const std::optional<Endpoint> endpoint = Endpoint::Parse(address);
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (!endpoint ||
      getaddrinfo(endpoint->host.c_str(), Cat(endpoint->port).c_str(), &hints, &found) != 0) {
    return status;
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    const Descriptor fd(socket(each->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (connect(fd.get(), each->ai_addr, each->ai_addrlen) != 0 && errno != EINPROGRESS) continue;
    pollfd wait = {.fd = fd.get(), .events = POLLOUT};
    if (poll(&wait, 1, static_cast<int>(timeout_seconds * 1000)) <= 0) {
      status = Error(StatusCode::kDeadlineExceeded, address, " does not answer");
    } else if ((wait.revents & POLLERR) == 0) {
      return OkStatus();
    }
  }
  return status;
}

std::optional<uid_t> SocketOwner(const Endpoint& from, const Endpoint& to) {
  const uint8_t family = from.host.find(':') == std::string::npos ? AF_INET : AF_INET6;
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request = {{.nlmsg_len = sizeof(request),
                .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                .nlmsg_flags = NLM_F_REQUEST},
               {.sdiag_family = family,
                .sdiag_protocol = IPPROTO_TCP,
                .idiag_states = 1U << TCP_ESTABLISHED,
                .id = {.idiag_sport = htons(from.port),
                       .idiag_dport = htons(to.port),
                       .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  const Descriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const bool is_found = inet_pton(family, from.host.c_str(), request.body.id.idiag_src) == 1 &&
                        inet_pton(family, to.host.c_str(), request.body.id.idiag_dst) == 1 &&
                        send(kernel.get(), &request, sizeof(request), 0) == sizeof(request) &&
                        recv(kernel.get(), &reply, sizeof(reply), MSG_DONTWAIT) == sizeof(reply) &&
                        reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
  // The kernel falls back on a listening socket, and gives a closed one to root.
  if (!is_found || reply.body.idiag_state != TCP_ESTABLISHED) return std::nullopt;
  return reply.body.idiag_uid;
}

}  // namespace oarlock
