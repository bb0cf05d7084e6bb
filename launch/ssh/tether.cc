#include "launch/ssh/tether.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>

#include <absl/strings/escaping.h>
#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "base/storage.h"

namespace oarlock {
namespace {

using Json = nlohmann::json;

// What ssh exits with when it cannot tell how the command ended.
constexpr int kLostStatus = 255;

}  // namespace

// It is binary underneath, as paths need not be UTF-8.
std::string Orders::ToLine() const {
  const Json json = {{"version", 1},
                     {"arguments", arguments},
                     {"environment", environment},
                     {"tls", {tls.authority, tls.certificate, tls.key}},
                     {"silence_seconds", silence_seconds}};
  std::string bytes;
  Json::to_cbor(json, bytes);
  return absl::Base64Escape(bytes) + "\n";
}

StatusOr<Orders> TakeOrders() {
  std::string line;
  for (char c = 0; read(STDIN_FILENO, &c, 1) == 1 && c != '\n';) line += c;
  try {
    std::string bytes;
    if (!absl::Base64Unescape(line, &bytes)) bytes.clear();
    const Json json = Json::from_cbor(bytes);
    if (json.at("version") != 1) return Mistake("the launcher is of a later release");
    const Json& tls = json.at("tls");
    Orders orders{json.at("arguments"),
                  json.at("environment"),
                  {tls.at(0), tls.at(1), tls.at(2)},
                  json.at("silence_seconds")};
    for (const auto& [name, value] : orders.environment) setenv(name.c_str(), value.c_str(), 1);
    return orders;
  } catch (const Json::exception&) {
    return Mistake("this command is for `oarlock train --on ssh`, which gives it its input");
  }
}

void HoldTether(double silence_seconds) {
  std::thread([milliseconds = static_cast<int>(std::min(silence_seconds, 1e6) * 1000)] {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    for (char signal = 0;
         poll(&input, 1, milliseconds) != 0 && read(STDIN_FILENO, &signal, 1) == 1;) {
      if (signal == SIGINT || signal == SIGTERM) kill(getpid(), signal);
    }
    // With the connection gone, a write to the log could block.
    _exit(kLostStatus);
  }).detach();
}

StatusOr<std::unique_ptr<Process>> TetheredProcess::Start(const Command& carrier,
                                                          const Orders& orders, int log) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return SystemError("start", carrier.program);
  Descriptor near(ends[0]);
  const Descriptor far(ends[1]);
  OARLOCK_ASSIGN(auto child, Child::Start(carrier, {far.get(), log, log}));
  return std::unique_ptr<Process>(
      new TetheredProcess(std::move(child), std::move(near), orders.ToLine()));
}

TetheredProcess::TetheredProcess(std::unique_ptr<Child> carrier, Descriptor line,
                                 std::string orders)
    : carrier_(std::move(carrier)),
      line_(std::move(line)),
      beats_([this, unsent = std::move(orders)](const std::stop_token& stop) mutable {
        constexpr double kPauseSeconds = 0.02;
        constexpr int kPausesABeat = 10;
        for (int pauses = 0; !stop.stop_requested(); SystemClock().Sleep(kPauseSeconds)) {
          // A beat is the number of a signal, or 0.
          if (unsent.empty() && (signal_ != 0 || ++pauses % kPausesABeat == 0))
            unsent = static_cast<char>(signal_.exchange(0));
          if (unsent.empty()) continue;
          const ssize_t sent =
              send(line_.get(), unsent.data(), unsent.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
          unsent.erase(0, std::max<ssize_t>(sent, 0));
        }
      }) {}

std::optional<Process::End> TetheredProcess::Poll() {
  const std::optional<End> end = carrier_->Poll();
  if (end && (end->signal != 0 || end->exit_status == kLostStatus)) return End{.signal = SIGHUP};
  return end;
}

void TetheredProcess::Signal(int signal) {
  if (signal == SIGKILL) {
    carrier_->Signal(signal);
  } else {
    signal_ = signal;
  }
}

}  // namespace oarlock
