#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "base/status.h"

namespace oarlock {

// One end of a connection between two processes of one user on one host. It keeps messages apart,
// and each may bring a file. One thread sends and receives; any thread may call Shut.
class LocalSocket {
 public:
  static constexpr size_t kMostMessageBytes = 16384;

  struct Message {
    std::string text;
    Descriptor file;  // Not valid if there was none.
    bool lost_file;   // There was one, but this process may open no more files.
  };

  // `name` is in Linux's abstract namespace. Connect does not wait.
  static StatusOr<LocalSocket> Listen(const std::string& name);
  static StatusOr<LocalSocket> Connect(const std::string& name);
  // Waits for a caller of this process's user, and hangs up on any other. None after Shut.
  std::optional<LocalSocket> Accept() const;

  // `text` may not be empty. False if the connection has ended, or the other end is far behind.
  bool Send(std::string_view text, const Descriptor* file = nullptr) const;
  // Whether Receive would return at once. It waits for that for up to `seconds`.
  bool AwaitMessage(double seconds) const;
  // None if the connection has ended.
  std::optional<Message> Receive() const;
  bool HasEnded() const;
  // Ends the connection, and any wait on it.
  void Shut() const;

 private:
  explicit LocalSocket(Descriptor socket) : socket_(std::move(socket)) {}
  bool IsPeerOwnUser() const;

  Descriptor socket_;
};

}  // namespace oarlock
