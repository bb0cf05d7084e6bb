#include "rpc/local_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>

#include "base/clock.h"
#include "base/storage.h"

namespace oarlock {
namespace {

// Returns a socket that `attach`, which is bind or connect, has given the name.
StatusOr<Descriptor> Open(const std::string& name, int flags, decltype(connect) attach) {
  sockaddr_un address{.sun_family = AF_UNIX};
  // A name that starts with a zero is abstract.
  const size_t length = 1 + name.copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  Descriptor socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0));
  if (!socket.valid() || attach(socket.get(), reinterpret_cast<const sockaddr*>(&address),
                                offsetof(sockaddr_un, sun_path) + length) != 0) {
    return SystemError("open", "a local socket");
  }
  return socket;
}

struct alignas(cmsghdr) RoomForFile {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

}  // namespace

StatusOr<LocalSocket> LocalSocket::Listen(const std::string& name) {
  OARLOCK_ASSIGN(Descriptor socket, Open(name, 0, bind));
  if (listen(socket.get(), SOMAXCONN) != 0) return SystemError("listen on", "a local socket");
  return LocalSocket(std::move(socket));
}

StatusOr<LocalSocket> LocalSocket::Connect(const std::string& name) {
  OARLOCK_ASSIGN(Descriptor socket, Open(name, SOCK_NONBLOCK, connect));
  LocalSocket connected(std::move(socket));
  if (!connected.IsPeerOwnUser()) return absl::PermissionDeniedError("it is another user's");
  return connected;
}

std::optional<LocalSocket> LocalSocket::Accept() const {
  while (!HasEnded()) {
    LocalSocket caller(Descriptor(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
    if (caller.socket_.valid() && caller.IsPeerOwnUser()) return caller;
    // A lack of descriptors may pass.
    if (!caller.socket_.valid() && errno != EINVAL) SystemClock().Sleep(0.01);
  }
  return std::nullopt;
}

bool LocalSocket::IsPeerOwnUser() const {
  ucred peer{};
  socklen_t size = sizeof(peer);
  return getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

bool LocalSocket::Send(std::string_view text, const Descriptor* file) const {
  iovec data{const_cast<char*>(text.data()), text.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  RoomForFile room;
  if (file != nullptr) {
    message.msg_control = room.bytes.data();
    message.msg_controllen = room.bytes.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    const int number = file->get();
    std::memcpy(CMSG_DATA(rights), &number, sizeof(number));
  }
  return sendmsg(socket_.get(), &message, MSG_NOSIGNAL | MSG_DONTWAIT) == std::ssize(text);
}

bool LocalSocket::AwaitMessage(double seconds) const {
  pollfd wanted{socket_.get(), POLLIN};
  return poll(&wanted, 1, static_cast<int>(seconds * 1000)) > 0;
}

std::optional<LocalSocket::Message> LocalSocket::Receive() const {
  std::array<char, kMostMessageBytes> text;  // NOLINT(*-member-init): only what arrives is read.
  iovec data{text.data(), text.size()};
  RoomForFile room;
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = room.bytes.data(),
                 .msg_controllen = room.bytes.size()};
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC));
  if (size <= 0) return std::nullopt;
  int file = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message);
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&file, CMSG_DATA(rights), sizeof(file));
  }
  return Message{std::string(text.data(), size), Descriptor(file),
                 (message.msg_flags & MSG_CTRUNC) != 0};
}

bool LocalSocket::HasEnded() const {
  pollfd ended{socket_.get(), POLLRDHUP};
  return poll(&ended, 1, 0) > 0;
}

void LocalSocket::Shut() const { shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace oarlock
