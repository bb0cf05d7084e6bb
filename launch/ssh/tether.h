// A process on another host, tied to its launcher by its standard input. First come its orders, as
// one line, so that no value passes through a shell and no secret stands in a command line. Then
// come beats and signals. When they end, so does the process.
#pragma once

#include <atomic>
#include <map>
#include <thread>

#include "rpc/access.h"
#include "runtime/process.h"

namespace oarlock {

struct Orders {
  std::vector<std::string> arguments;
  std::map<std::string, std::string> environment;
  TlsIdentity tls;
  double silence_seconds = 0;

  std::string ToLine() const;
};

// The launcher's end. `carrier` is a command such as ssh, which runs `oarlock tethered` somewhere.
// It owns the carrier, and a thread that sends the beats. If the connection is lost, the other end
// stops by itself within `silence_seconds`.
class TetheredProcess final : public Process {
 public:
  static StatusOr<std::unique_ptr<Process>> Start(const Command& carrier, const Orders& orders,
                                                  int log);

  pid_t pid() const override { return 0; }
  // A process whose carrier lost it counts as killed by SIGHUP.
  std::optional<End> Poll() override;
  void Signal(int signal) override;

 private:
  TetheredProcess(std::unique_ptr<Child> carrier, Descriptor line, std::string orders);

  std::unique_ptr<Child> carrier_;
  Descriptor line_;
  std::atomic<int> signal_ = 0;
  std::jthread beats_;
};

// The other end. Reads the orders, and sets their environment. Call HoldSignals first.
StatusOr<Orders> TakeOrders();
// From now on, this process gets the launcher's signals, and ends when it falls silent.
void HoldTether(double silence_seconds);

}  // namespace oarlock
